// Batches of matrix products whose operands and result pass through functions: MatMul, convolutions, Einsum.
//
//   template <class Index, int kWidth>
//   struct Operand {
//     static constexpr bool kAlongDepth;          whether its lanes run along the depth, or along the outer index
//     explicit Operand(const Problem&);
//     static bool fits(const Problem&);           as in map.h
//     Lanes<Value, kWidth> operator()(Index batch, Index outer, Index depth) const;    one of the two counts in items
//   };
//
// `sink(batch, row, column, sum)` takes each result.
#pragma once

#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/tiles.h"

namespace plugsmith {

/// Stands for operands from -255 to 255. They are multiplied as Half, and their sums are exact in int32.
struct SmallInteger;

namespace detail {

/// So many products of small integers sum to less than 2^24, where float still counts exactly.
constexpr int kExactDepth = 128;

template <class Index>
struct ProductShape {
  Index rows;
  Index columns;
  Index depth;
  Radix<Index> row_tiles;
  Radix<Index> column_tiles;
};

template <int Width, class Operand, class Index>
PLUGSMITH_DEVICE auto read_run(const Operand& operand, Index batch, Index outer, Index outers, Index depth,
                               Index depths) {
  using Value = std::decay_t<decltype(operand(batch, outer, depth)[0])>;
  Lanes<Value, kRun> run;
  PLUGSMITH_UNROLL
  for (int first = 0; first < kRun; first += Width) {
    const Index own_outer = Operand::kAlongDepth ? outer : outer + first;
    const Index own_depth = Operand::kAlongDepth ? depth + first : depth;
    // Clamped, not skipped, so that the loads overlap. Sums beyond the last outer index are never used.
    const Index safe_outer = lesser<Index>(own_outer, outers - 1);
    const Index safe_depth = lesser<Index>(own_depth, depths - 1);
    const auto lanes = Operand::kAlongDepth ? operand(batch, safe_outer, safe_depth / Width)
                                            : operand(batch, safe_outer / Width, safe_depth);
    PLUGSMITH_UNROLL
    for (int lane = 0; lane < Width; ++lane) {
      run[first + lane] = own_depth < depths ? lanes[lane] : Value{};
    }
  }
  return run;
}

template <class Sums, bool Exact, int Width, class Left, class Right, class Sink, class Index>
__global__ void __launch_bounds__(Sums::kThreads)
    product_kernel(const Left left, const Right right, const Sink sink, const ProductShape<Index> shape) {
  join_chain();
  const auto block = static_cast<Index>(blockIdx.x);
  const Index first_row = block % shape.row_tiles * Sums::kSize;
  const Index first_column = block / shape.row_tiles % shape.column_tiles * Sums::kSize;
  const Index batch = block / shape.row_tiles / shape.column_tiles;
  const auto add = [&](Sums& sums, Index begin, Index end) {
    TileLoop<Sums, Left::kAlongDepth, Right::kAlongDepth>::run(
        sums, begin, end, static_cast<int>(lesser<Index>(shape.rows - first_row, Sums::kSize)),
        [&](Index first, int outer, int depth) {
          return read_run<Width>(left, batch, first_row + outer, shape.rows, first + depth, shape.depth);
        },
        [&](Index first, int outer, int depth) {
          return read_run<Width>(right, batch, first_column + outer, shape.columns, first + depth, shape.depth);
        });
  };
  const auto finish = [&](auto& sums) {
    PLUGSMITH_UNROLL
    for (int index = 0; index < Sums::kCount; ++index) {
      const Index row = first_row + Sums::row(index);
      const Index column = first_column + Sums::column(index);
      if (row < shape.rows && column < shape.columns) {
        sink(batch, row, column, sums[index]);
      }
    }
  };
  if constexpr (Exact) {
    Lanes<int32_t, Sums::kCount> totals{};
    for (Index begin = 0; begin < shape.depth; begin += kExactDepth) {
      Sums sums;
      add(sums, begin, lesser<Index>(begin + kExactDepth, shape.depth));
      PLUGSMITH_UNROLL
      for (int index = 0; index < Sums::kCount; ++index) {
        totals[index] += static_cast<int32_t>(sums[index]);
      }
    }
    finish(totals);
  } else {
    Sums sums;
    add(sums, 0, shape.depth);
    finish(sums);
  }
}

template <class T, int Size, int Width, class Left, class Right, class Sink, class Index, class Problem>
Status launch_product(const Problem& problem, int64_t batches, int64_t rows, int64_t columns, int64_t depth) {
  constexpr bool kExact = std::is_same_v<T, SmallInteger>;
  using Sums = std::conditional_t<std::is_arithmetic_v<T>, PlainSums<T, Size>,
                                  TensorCoreSums<std::conditional_t<kExact, Half, T>, Size>>;
  const ProductShape<Index> shape{static_cast<Index>(rows), static_cast<Index>(columns), static_cast<Index>(depth),
                                  Radix<Index>(divide_up(rows, Size)), Radix<Index>(divide_up(columns, Size))};
  const Grid grid{batches * divide_up(rows, Size) * divide_up(columns, Size), Sums::kThreads,
                  TileLoop<Sums, Left::kAlongDepth, Right::kAlongDepth>::kSharedBytes};
  return launch_chained(product_kernel<Sums, kExact, Width, Left, Right, Sink, Index>, grid, problem.stream,
                        Left(problem), Right(problem), Sink(problem), shape);
}

}  // namespace detail

/// T is the type in which the operands are multiplied.
template <class T, template <class, int> class Left, template <class, int> class Right, class Sink, class Index,
          class Problem>
Status run_product(const Problem& problem, int64_t batches, int64_t rows, int64_t columns, int64_t depth) {
  if constexpr (sizeof(Index) == 4) {  // Each variant takes time to compile, and larger tensors are rare.
    using WideLeft = Left<Index, kRun>;
    using WideRight = Right<Index, kRun>;
    if (WideLeft::fits(problem) && WideRight::fits(problem)) {
      if constexpr (std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>) {
        if (batches * (rows / 128) * (columns / 128) >= device_limits().multiprocessors) {
          return detail::launch_product<T, 128, kRun, WideLeft, WideRight, Sink, Index>(problem, batches, rows, columns,
                                                                                        depth);
        }
      }
      return detail::launch_product<T, 64, kRun, WideLeft, WideRight, Sink, Index>(problem, batches, rows, columns,
                                                                                   depth);
    }
  }
  return detail::launch_product<T, 64, 1, Left<Index, 1>, Right<Index, 1>, Sink, Index>(problem, batches, rows, columns,
                                                                                        depth);
}

}  // namespace plugsmith
