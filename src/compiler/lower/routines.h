// The stages that are not a plain function of their indices.
#pragma once

#include "compiler/lower/tensor.h"

namespace plugsmith::compiler {

/// It is named after the node that is being lowered.
Stage& add_stage(Stage stage);

/// Where one value of a scatter goes. A single index is an offset.
struct Placement {
  Exprs indices;
  Expr value;
  Expr guard = true;
};

/// A tensor in memory that stages write to in turn. It must not be read before the last has.
class Canvas {
 public:
  Canvas(Element element, const Exprs& shape, const std::string& name = "");

  /// Returns the stage, to which more stores may be added.
  Stage& fill(const Rule& rule);
  Stage& scatter(const Exprs& domain, const std::function<Placement(Indices)>& rule, std::optional<Op> combine = {});

  Buffer& buffer() const { return buffer_; }
  Tensor tensor() const { return tensor_of(buffer_); }

 private:
  Buffer& buffer_;
};

/// `base` with updates placed in it. Sums and products of 16-bit floats are formed in float.
Tensor scatter(const Tensor& base, const Exprs& domain, const std::function<Placement(Indices)>& rule,
               std::optional<Op> combine = {});

/// The tensor whose extent on `axis` is `count`, a scalar that `shape` bounds.
Tensor counted(Element element, const Exprs& shape, int axis, const Tensor& count, const Rule& rule);

/// A batch of products: result[batch, row, column] is the sum over k of left(batch, row, k) * right(batch, column, k).
struct Contraction {
  using Operand = std::function<Expr(Indices batch, Indices outer, Indices depth)>;

  Exprs batch;
  Exprs rows;
  Exprs columns;
  Exprs depth;
  Operand left;
  Operand right;
};

/// Computes a contraction. `operands` is the type in which to multiply. INT8 stands for int32 values from -255 to 255.
/// 16-bit floats sum to float.
Tensor contract(Element operands, const Contraction& contraction);

/// NumPy's matmul.
Tensor matmul(Element operands, Tensor a, Tensor b);

// These take [outer, length, inner], as `around` gives it, and work along the length.

Tensor scan(Op combine, const Tensor& x);

/// The positions of the first elements in order, as int32 [outer, count, inner]. Equal ones keep their order.
Tensor sort_positions(const Tensor& x, Expr count, bool descending);

/// A row's leader is the first that equals it. All are int32.
struct Distinct {
  Tensor order;    ///< The leaders, sorted column by column
  Tensor leaders;  ///< The leader of each row
  Tensor sizes;    ///< How many rows each leader leads, at its own position
  Tensor count;    ///< The number of leaders
};

Distinct distinct_rows(const Tensor& matrix);

/// The discrete Fourier transform. `x` has a last axis of 1 or 2 parts. The result is [outer, bins, inner, parts].
Tensor fourier(const Tensor& x, Expr bins, bool inverse, int parts);

/// The taps of each place along an axis.
struct Windows {
  Tensor firsts;   ///< int32 [places], which never fall
  Tensor weights;  ///< float32 [taps, places]
};

/// Filters a float32 tensor along its last two axes. A tap beyond an edge reads the edge.
Tensor filter_planes(const Tensor& x, const Windows& down, const Windows& across);

struct Eliminated {
  Tensor matrices;
  Tensor determinants;
};

/// Gaussian elimination of [count, size, width] matrices.
Eliminated eliminate(const Tensor& matrices);

/// Runs `body` for each step. It takes the state, and gives the next state and then any tensors to stack. The result is
/// the last state, and those tensors with a first axis of steps.
Tensors repeat(Expr steps, const Tensors& initial, const std::function<Tensors(Expr step, const Tensors& state)>& body);

}  // namespace plugsmith::compiler
