// TensorRT's expression builder, for one set of input shapes.
#pragma once

#include <deque>
#include <optional>

#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::host {

/// Each expression knows its value, but hides it as TensorRT does for a dynamic extent.
class ExpressionBuilder final : public abi::BuilderImplementation {
 public:
  struct Node final : abi::ExpressionImplementation {
    int64_t value;  ///< For a size tensor, its upper bound
    bool constant;
    std::optional<int> size_output;  ///< The output that holds the actual extent
    abi::Expression handle{nullptr, this};

    Node(int64_t value, bool constant, std::optional<int> size_output)
        : value(value), constant(constant), size_output(size_output) {}
    bool is_constant() const noexcept override { return constant; }
    int64_t constant_value() const noexcept override { return constant ? value : INT64_MIN; }
    bool is_size_tensor() const noexcept override { return size_output.has_value(); }
  };

  static const Node& node_of(const abi::Expression& expression) {
    return *static_cast<Node*>(expression.implementation);
  }

  abi::ExpressionBuilder& handle() { return handle_; }
  const abi::Expression* dynamic(int64_t value) { return make(value, false); }

  const abi::Expression* constant(int64_t value) noexcept override { return make(value, true); }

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

  std::deque<Node> nodes_;  // Handles must not move.
  abi::ExpressionBuilder handle_{nullptr, this};
};

}  // namespace plugsmith::host
