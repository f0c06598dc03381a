// TensorRT 8's expression builder, whose constants have 32 bits, behind the face of a later one.
#pragma once

#include <algorithm>
#include <deque>

#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::tensorrt {

class LegacyExpressions final : public abi::BuilderImplementation {
 public:
  explicit LegacyExpressions(abi::ExpressionBuilder& builder) : builder_(*builder.implementation) {}

  abi::ExpressionBuilder& handle() { return handle_; }

  /// Wraps the extents of the axes from `first` on.
  abi::DimExpressions wrap(const abi::DimExpressions& shape, int first) {
    abi::DimExpressions wrapped{shape.rank - first, {}};
    std::transform(shape.extents + first, shape.extents + shape.rank, wrapped.extents,
                   [&](const abi::Expression* extent) { return wrap(extent); });
    return wrapped;
  }

  static abi::DimExpressions unwrap(abi::DimExpressions shape) {
    std::transform(shape.extents, shape.extents + shape.rank, shape.extents,
                   [](const abi::Expression* extent) { return &unwrap(*extent); });
    return shape;
  }

  /// A larger number can only be a bound, such as the end of a Slice.
  const abi::Expression* constant(int64_t value) noexcept override {
    return wrap(builder_.constant(std::clamp<int64_t>(value, -INT32_MAX, INT32_MAX)));
  }

  const abi::Expression* operation(DimOp op, const abi::Expression& a, const abi::Expression& b) noexcept override {
    return wrap(builder_.operation(op, unwrap(a), unwrap(b)));
  }

  /// TensorRT 8 has no size tensors, so the output is padded to its bound.
  const abi::Expression* declare_size_tensor(int32_t /*output*/, const abi::Expression& /*typical*/,
                                             const abi::Expression& most) noexcept override {
    return &most;
  }

 private:
  struct Node final : abi::ExpressionImplementation {
    const abi::Expression* inner;
    abi::Expression handle{nullptr, this};

    explicit Node(const abi::Expression* inner) : inner(inner) {}
    bool is_constant() const noexcept override { return inner->implementation->is_constant(); }
    int64_t constant_value() const noexcept override {
      return static_cast<int32_t>(inner->implementation->constant_value());
    }
    bool is_size_tensor() const noexcept override { return false; }
  };

  const abi::Expression* wrap(const abi::Expression* inner) {
    return inner == nullptr ? nullptr : &nodes_.emplace_back(inner).handle;
  }
  static const abi::Expression& unwrap(const abi::Expression& own) {
    return *static_cast<Node*>(own.implementation)->inner;
  }

  abi::BuilderImplementation& builder_;
  abi::ExpressionBuilder handle_{nullptr, this};
  std::deque<Node> nodes_;  // Handles must not move.
};

}  // namespace plugsmith::tensorrt
