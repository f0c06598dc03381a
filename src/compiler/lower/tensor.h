// What lowerings are written in: tensors as functions from indices to values.
#pragma once

#include <functional>
#include <memory>

#include "compiler/lower/builder.h"

namespace plugsmith::compiler {

using Indices = const Exprs&;
using Rule = std::function<Expr(Indices)>;

struct Tensor {
  Element element = Proto::UNDEFINED;  ///< Its type; UNDEFINED for an input or output that is left out
  Exprs shape = {};
  Exprs variables = {};
  Expr body = {};

  /// If an extent depends on the data: its axis, which `shape` bounds, and the real extent. Only an output may have
  /// one.
  int counted_axis = -1;
  std::shared_ptr<Tensor> count = {};

  bool exists() const { return element != Proto::UNDEFINED; }
  int rank() const { return shape.rank(); }
  Scalar type() const { return scalar_of(element); }

  /// An element, or zero unless `guard` holds. Where it does, the indices must be within the shape.
  Expr operator()(Indices indices, Expr guard = true) const;
  Expr flat(Expr offset, Expr guard = true) const { return (*this)(unflatten(offset, shape), guard); }

  /// An element, or zero outside the shape.
  Expr padded(Indices indices, Expr guard = true) const;
};

using Tensors = std::vector<Tensor>;

Exprs variables_for(const Exprs& shape, std::string_view stem = "i");
Expr inside(Indices indices, const Exprs& shape);

Tensor tensor_of(Buffer& buffer);

/// A tensor without a buffer: each use computes the value again.
Tensor view(Element element, Exprs shape, const Rule& rule);

/// A stage, unless the rule is trivial. The schedule decides whether its values reach memory.
Tensor compute(Element element, Exprs shape, const Rule& rule, const std::string& name = "");

/// A stage whose values do reach memory.
Tensor materialized(Element element, Exprs shape, const Rule& rule, const std::string& name);

Tensor table(const model::Array& values, const std::string& name = "");
Tensor table(Element element, const std::vector<double>& values, const std::string& name);

/// A 1-D tensor of these values.
Tensor vector_of(Element element, const Exprs& values);
Expr pick(const Exprs& values, Expr index);

/// Combines the rule's values over a shape. A small, fixed one is written out.
Expr fold(Op combine, const Exprs& shape, const Rule& rule);
inline Expr sum(const Exprs& shape, const Rule& rule) { return fold(Op::kAdd, shape, rule); }

/// Converts as a Cast node does, so it also rounds to 16-bit floats.
Expr convert(Expr value, Element to);

Exprs broadcast(const Exprs& a, const Exprs& b);
Tensor expand(const Tensor& x, const Exprs& shape);

/// The caller sees to it that the sizes are equal.
Tensor reshape(const Tensor& x, Exprs shape);
Tensor transpose(const Tensor& x, const std::vector<int64_t>& order);

/// Broadcasts the inputs, and applies `function` to their values.
Tensor elementwise(Element element, const Tensors& inputs, const Rule& function, const std::string& name = "");

/// The tensor as [outer, length, inner] around an axis, which need not be a constant.
Tensor around(const Tensor& x, Expr axis);

/// The shape, with another extent on an axis that need not be a constant.
Exprs resized(const Exprs& shape, Expr axis, Expr length);

}  // namespace plugsmith::compiler
