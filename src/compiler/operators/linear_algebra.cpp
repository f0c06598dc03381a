// Batches of small matrices: systems of equations, and decompositions.
#include "compiler/operators/operators.h"

namespace plugsmith::compiler {
namespace {

/// The tensor as [count, rows, columns].
Tensor matrices_of(const Tensor& x) {
  require(x.rank() >= 2 && is_real(x.type()), "it takes matrices of a floating-point type");
  return reshape(x, Exprs{x.shape.slice(0, -2).product()} + x.shape.slice(-2));
}

Tensor square_matrices(const Tensor& x) {
  require_equal({matrices_of(x).shape[1]}, {x.shape[-1]}, "the matrices must be square");
  return matrices_of(x);
}

/// With the type and the batch axes of `input`, in the place of the count.
Tensor batched_like(const Tensor& input, const Tensor& x) {
  return retyped(reshape(x, input.shape.slice(0, -2) + x.shape.slice(1)), input.element);
}

Tensor identity_matrices(Element element, Expr count, Expr size) {
  return view(element, {count, size, size}, [](Indices i) { return i[1] == i[2]; });
}

Tensor solution_of(const Tensor& matrices, const Tensor& sides) {
  return narrow(eliminate(concatenate({matrices, sides}, 2)).matrices, 2, matrices.shape[2], sides.shape[2]);
}

Tensors determinant(N n) { return {batched_like(n[0], eliminate(square_matrices(n[0])).determinants)}; }

Tensors inverse(N n) {
  const Tensor x = square_matrices(n[0]);
  return {batched_like(n[0], solution_of(x, identity_matrices(x.element, x.shape[0], x.shape[1])))};
}

/// The right side has matrices, or with the attribute "vectors", one axis less.
Tensors solve(N n) {
  const bool has_vectors = n.flag("vectors");
  const Tensor sides = has_vectors ? reshape(n[1], n[1].shape + Exprs{1}) : n[1];
  require_equal({square_matrices(n[0]).shape[1]}, {matrices_of(sides).shape[1]}, "both sides must have as many rows");
  const Exprs batch = broadcast(n[0].shape.slice(0, -2), sides.shape.slice(0, -2));
  const auto whole = [&](const Tensor& x) { return matrices_of(expand(x, batch + x.shape.slice(-2))); };
  const Tensor x = solution_of(whole(n[0]), whole(sides));
  return {retyped(reshape(x, batch + x.shape.slice(1, has_vectors ? 2 : 3)), n[0].element)};
}

/// From the triangle that the attribute "upper" names, in float64.
Tensor symmetric_matrices(N n) {
  const Tensor x = square_matrices(n[0]);
  const bool is_upper = n.flag("upper");
  return view(Proto::DOUBLE, x.shape, [&](Indices i) {
    const Expr low = min(i[1], i[2]);
    const Expr high = max(i[1], i[2]);
    return is_upper ? x({i[0], low, high}) : x({i[0], high, low});
  });
}

/// Each step finishes a column, and takes its outer product from the columns after it.
Tensors cholesky(N n) {
  const Tensor x = symmetric_matrices(n);
  const Tensor factor = repeat(x.shape[1], {x}, [&](Expr step, const Tensors& state) {
    return Tensors{view(x.element, x.shape, [&](Indices i) {
      const auto in_column = [&](Expr row) { return state[0]({i[0], row, step}); };
      const Expr rest = state[0](i) - in_column(i[1]) * in_column(i[2]) / in_column(step);
      return select(i[2] < step, state[0](i), select(i[2] == step, state[0](i) / sqrt(in_column(step)), rest));
    })};
  })[0];
  const Tensor lower = compute(x.element, x.shape, [&](Indices i) { return factor(i, i[1] >= i[2]); });
  return {batched_like(n[0], n.flag("upper") ? transpose(lower, {0, 2, 1}) : lower)};
}

/// A·V has orthogonal columns, whose lengths are the singular values.
struct Orthogonalized {
  Tensor columns;  ///< A·V
  Tensor vectors;  ///< V
  Tensor lengths;
};

/// Hestenes's one-sided Jacobi method. The columns meet as in a round-robin tournament, and each pair is rotated until
/// it is orthogonal. The results are sorted by length.
Orthogonalized orthogonalize(const Tensor& x, bool descending) {
  constexpr int kSweeps = 12;  // It converges quadratically. 64 columns need about 10.
  const Expr count = x.shape[0];
  const Expr rows = x.shape[1];
  const Expr size = x.shape[2];
  const Expr rounds = max((size + 1) / 2 * 2 - 1, 1);
  const Tensor start = concatenate({x, identity_matrices(x.element, count, size)}, 1);
  const Tensor both = repeat(kSweeps * rounds, {start}, [&](Expr step, const Tensors& state) {
    const Expr round = step % rounds;
    const auto partner = [&](Expr column) {  // Of an odd number of columns, one meets a column of zeros.
      return select(column == rounds, round, select(column == round, rounds, (2 * round + rounds - column) % rounds));
    };
    const auto at = [&](Expr matrix, Expr row, Expr column) { return state[0]({matrix, row, column}, column < size); };
    const Tensor tangents = materialized(
        x.element, {count, size},
        [&](Indices i) {
          const Expr other = named(partner(i[1]), "other");
          const auto dot = [&](Expr a, Expr b) {
            return sum({rows}, [&](Indices k) { return at(i[0], k[0], a) * at(i[0], k[0], b); });
          };
          const Expr overlap = named(dot(i[1], other), "overlap");
          const Expr excess = named((dot(other, other) - dot(i[1], i[1])) / 2, "excess");
          const Expr tangent = overlap / (abs(excess) + sqrt(excess * excess + overlap * overlap));
          return select(abs(overlap) > 1e-150, select(excess > 0 || (excess == 0 && i[1] < other), tangent, -tangent),
                        0);
        },
        "tangents");
    return Tensors{view(x.element, start.shape, [&](Indices i) {
      const Expr tangent = tangents({i[0], i[2]});
      return (state[0](i) - tangent * at(i[0], i[1], partner(i[2]))) / sqrt(1 + tangent * tangent);
    })};
  })[0];
  const Tensor lengths = materialized(
      x.element, {count, size, 1},
      [&](Indices i) {
        return sqrt(sum({rows}, [&](Indices k) { return both({i[0], k[0], i[1]}) * both({i[0], k[0], i[1]}); }));
      },
      "lengths");
  const Tensor order = sort_positions(lengths, size, descending);
  const auto source = [&](Expr matrix, Expr column) { return as_index(order({matrix, column, 0})); };
  const Tensor sorted = view(x.element, both.shape, [&](Indices i) { return both(i.with(2, source(i[0], i[2]))); });
  return {narrow(sorted, 1, 0, rows), narrow(sorted, 1, rows, size), view(x.element, {count, size}, [&](Indices i) {
            return lengths({i[0], source(i[0], i[1]), 0});
          })};
}

/// An orthonormal basis that starts with the directions of the orthogonal columns, even if some of those are zero. It
/// is the Q of Householder's QR.
Tensor complete_basis(const Tensor& columns) {
  const Expr rows = columns.shape[1];
  const Expr size = columns.shape[2];
  const Tensor start = concatenate({columns, identity_matrices(columns.element, columns.shape[0], rows)}, 2);
  const Tensor both = repeat(min(rows, size), {start}, [&](Expr step, const Tensors& state) {
    const auto below = [&](Expr matrix, Expr row) { return state[0]({matrix, row, step}, row >= step); };
    const Tensor shifts = materialized(
        start.element, {start.shape[0]},
        [&](Indices i) {
          const Expr length = sqrt(sum({rows}, [&](Indices k) { return below(i[0], k[0]) * below(i[0], k[0]); }));
          return select(below(i[0], step) < 0, -length, length);
        },
        "shifts");
    const auto normal = [&](Expr matrix, Expr row) {
      return below(matrix, row) + select(row == step, shifts({matrix}), 0);
    };
    const Tensor parts = materialized(
        start.element, start.shape.without(1),
        [&](Indices i) {
          const Expr scale = named(shifts({i[0]}) * normal(i[0], step), "scale");
          const Expr dot = sum({rows}, [&](Indices k) { return normal(i[0], k[0]) * state[0]({i[0], k[0], i[1]}); });
          return select(scale > 1e-290, dot / scale, 0);
        },
        "parts");
    return Tensors{view(start.element, start.shape, [&](Indices i) {
      return state[0](i) - normal(i[0], i[1]) * parts({i[0], i[2]});
    })};
  })[0];
  return view(both.element, {both.shape[0], rows, rows}, [&](Indices i) {
    const Expr value = both({i[0], i[2], size + i[1]});
    return select(both({i[0], i[2], i[2]}, i[2] < size) < 0, -value, value);
  });
}

/// U, the singular values, and the transpose of V.
Tensors singular_values(N n) {
  const Tensor x = retyped(matrices_of(n[0]), Proto::DOUBLE);
  const Expr rank = extent(min(x.shape[1], x.shape[2]));
  const bool is_full = n.flag("full_matrices");
  const Orthogonalized found = orthogonalize(x, true);
  return {batched_like(n[0], narrow(complete_basis(found.columns), 2, 0, is_full ? x.shape[1] : rank)),
          batched_like(n[0], narrow(found.lengths, 1, 0, rank)),
          batched_like(n[0], narrow(transpose(found.vectors, {0, 2, 1}), 1, 0, is_full ? x.shape[2] : rank))};
}

/// Adding twice the norm to the diagonal makes a symmetric matrix positive definite. Its singular vectors are then its
/// eigenvectors.
Tensors symmetric_eigenvalues(N n) {
  const Tensor x = symmetric_matrices(n);
  const Tensor shifts = materialized(
      x.element, {x.shape[0]},
      [&](Indices i) { return 2 * norm(2, x.shape.slice(1), [&](Indices k) { return x(i + k); }); }, "shifts");
  const Orthogonalized found = orthogonalize(
      view(x.element, x.shape, [&](Indices i) { return x(i) + select(i[1] == i[2], shifts({i[0]}), 0); }), false);
  const Tensor values =
      compute(x.element, found.lengths.shape, [&](Indices i) { return found.lengths(i) - shifts({i[0]}); });
  return {batched_like(n[0], values), batched_like(n[0], found.vectors)};
}

}  // namespace

Lowerings linear_algebra_lowerings() {
  return {{"Det", determinant},
          {"InverseTRT", inverse},
          {"com.microsoft::Inverse", inverse},
          {"custom_op::InversePlugin", inverse},
          {"torch::Cholesky", cholesky},
          {"torch::Eigh", symmetric_eigenvalues},
          {"torch::Solve", solve},
          {"torch::Svd", singular_values}};
}

}  // namespace plugsmith::compiler
