// TensorRT's expression builder, for one set of input shapes.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::runtime {

/// Each expression knows its value, but hides it as TensorRT does for a dynamic extent.
class ExpressionBuilder final : public abi::BuilderImplementation {
 public:
  struct Node final : abi::ExpressionImplementation {
    int64_t value;  ///< For a size tensor, its upper bound
    bool constant;
    std::optional<int> size_output;  ///< The output that holds the actual extent
    abi::Expression handle{nullptr, this};
    int64_t unknown = INT64_MIN;  ///< What stands for the value of one that is not constant
    mutable bool was_misused = false;

    Node(int64_t value, bool constant, std::optional<int> size_output)
        : value(value), constant(constant), size_output(size_output) {}
    bool is_constant() const noexcept override { return constant; }
    int64_t constant_value() const noexcept override {
      was_misused |= !constant;
      return constant ? value : unknown;
    }
    bool is_size_tensor() const noexcept override { return size_output.has_value(); }
  };

  static const Node& node_of(const abi::Expression& expression) {
    return *static_cast<Node*>(expression.implementation);
  }

  /// Whether the plugin's constants have 32 bits, so that the rest of what it passes is garbage.
  void narrow(bool is_narrow) {
    is_narrow_ = is_narrow;
    std::ranges::for_each(nodes_, [&](Node& node) { node.unknown = is_narrow ? INT32_MIN : INT64_MIN; });
  }

  bool was_misused() const { return std::ranges::any_of(nodes_, &Node::was_misused); }
  bool owns(const abi::Expression* expression) const {
    return std::ranges::any_of(nodes_, [&](const Node& node) { return &node.handle == expression; });
  }

  abi::ExpressionBuilder& handle() { return handle_; }
  const abi::Expression* dynamic(int64_t value) { return make(value, false); }

  const abi::Expression* constant(int64_t value) noexcept override {
    return make(is_narrow_ ? static_cast<int32_t>(value) : value, true);
  }

  const abi::Expression* operation(DimOp op, const abi::Expression& a, const abi::Expression& b) noexcept override {
    const Node& left = node_of(a);
    const Node& right = node_of(b);
    if (left.size_output || right.size_output) {
      return nullptr;
    }
    return make(evaluate(op, left.value, right.value), left.constant && right.constant);
  }

  const abi::Expression* declare_size_tensor(int32_t output, const abi::Expression& /*typical*/,
                                             const abi::Expression& most) noexcept override {
    return make(node_of(most).value, false, output);
  }

 private:
  const abi::Expression* make(int64_t value, bool constant, std::optional<int> size_output = std::nullopt) {
    return &nodes_.emplace_back(value, constant, size_output).handle;
  }

  bool is_narrow_ = false;
  std::deque<Node> nodes_;  // Handles must not move.
  abi::ExpressionBuilder handle_{nullptr, this};
};

}  // namespace plugsmith::runtime
