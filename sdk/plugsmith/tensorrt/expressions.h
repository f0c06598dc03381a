// Dim and Shape to and from TensorRT's extents, both numeric and symbolic.
#pragma once

#include <stdexcept>

#include "plugsmith/dim.h"
#include "plugsmith/tensorrt/abi.h"

namespace plugsmith::tensorrt {

inline Shape shape_of(const abi::Dims& dims) {
  Shape shape;
  for (int axis = 0; axis < dims.rank; ++axis) {
    shape.push_back(dims.extents[axis]);
  }
  return shape;
}

/// Dims whose symbols are TensorRT's expressions. They die when TensorRT's call returns.
class Expressions final : public DimAlgebra {
 public:
  explicit Expressions(abi::ExpressionBuilder& builder) : builder_(*builder.implementation) {}

  Shape shape_of(const abi::DimExpressions& dims) {
    Shape shape;
    for (int axis = 0; axis < dims.rank; ++axis) {
      shape.push_back(dim_of(dims.extents[axis]));
    }
    return shape;
  }

  abi::DimExpressions expressions_of(const Shape& shape) {
    abi::DimExpressions dims{shape.rank(), {}};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      dims.extents[axis] = &expression_of(shape[axis]);
    }
    return dims;
  }

  Dim apply(DimOp op, const Dim& a, const Dim& b) override {
    return dim_of(builder_.operation(op, expression_of(a), expression_of(b)));
  }

  Dim declare_size_tensor(int output, const Dim& typical, const Dim& most) {
    return dim_of(builder_.declare_size_tensor(output, expression_of(typical), expression_of(most)));
  }

 private:
  Dim dim_of(const abi::Expression* expression) {
    if (expression == nullptr) {  // Passing that on would crash the ONNX parser.
      throw std::logic_error("TensorRT refused an extent's expression; a data-dependent extent takes no arithmetic");
    }
    const abi::ExpressionImplementation& value = *expression->implementation;
    return value.is_constant() ? Dim(value.constant_value()) : Dim(*this, expression);
  }

  const abi::Expression& expression_of(const Dim& dim) {
    return *(dim.known() ? builder_.constant(dim.value()) : static_cast<const abi::Expression*>(dim.symbol()));
  }

  abi::BuilderImplementation& builder_;
};

}  // namespace plugsmith::tensorrt
