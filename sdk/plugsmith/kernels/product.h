// Batches of matrix products, with a prologue for each operand and an epilogue: MatMul, convolutions, Einsum.
//
//   template <class Index, int kWidth>
//   struct Operand {
//     static constexpr bool kAlongDepth;          whether its vectors run along K, or along the outer index (M or N)
//     explicit Operand(const Problem&);
//     static bool fits(const Problem&);           as in map.h
//     Lanes<Value, kWidth> operator()(Index batch, Index outer, Index k) const;    one of the two counts in items
//   };
//
// An Operand is such a prologue. `epilogue(batch, row, column, sum)` takes each result.
#pragma once

#include "plugsmith/kernels/chain.h"
#include "plugsmith/kernels/tiles.h"

namespace plugsmith {

/// Stands for operands from -255 to 255. They are multiplied as Half, and their sums are exact in int32.
struct SmallInteger;

namespace detail {

/// The longest K over which products of small integers sum to less than 2^24, where float still counts exactly.
constexpr int kExactK = 128;

template <class Index>
struct ProductShape {
  Index rows;
  Index columns;
  Index k_extent;
  Radix<Index> row_tiles;
  Radix<Index> column_tiles;
};

template <int Width, class Operand, class Index>
PLUGSMITH_DEVICE auto read_run(const Operand& operand, Index batch, Index outer, Index outers, Index k,
                               Index k_extent) {
  using Value = std::decay_t<decltype(operand(batch, outer, k)[0])>;
  Lanes<Value, kRun> run;
  PLUGSMITH_UNROLL
  for (int first = 0; first < kRun; first += Width) {
    const Index own_outer = Operand::kAlongDepth ? outer : outer + first;
    const Index own_k = Operand::kAlongDepth ? k + first : k;
    // Clamped, not skipped, so that the loads overlap. Sums beyond the last outer index are never used.
    const Index safe_outer = lesser<Index>(own_outer, outers - 1);
    const Index safe_k = lesser<Index>(own_k, k_extent - 1);
    const auto elements =
        Operand::kAlongDepth ? operand(batch, safe_outer, safe_k / Width) : operand(batch, safe_outer / Width, safe_k);
    PLUGSMITH_UNROLL
    for (int element = 0; element < Width; ++element) {
      run[first + element] = own_k < k_extent ? elements[element] : Value{};
    }
  }
  return run;
}

template <class Accumulator, bool Exact, int Width, class Left, class Right, class Epilogue, class Index>
__global__ void __launch_bounds__(Accumulator::kThreads)
    product_kernel(const Left left, const Right right, const Epilogue epilogue, const ProductShape<Index> shape) {
  pdl_wait_and_trigger();
  const auto block = static_cast<Index>(blockIdx.x);
  const Index first_row = block % shape.row_tiles * Accumulator::kSize;
  const Index first_column = block / shape.row_tiles % shape.column_tiles * Accumulator::kSize;
  const Index batch = block / shape.row_tiles / shape.column_tiles;
  const auto add = [&](Accumulator& accumulator, Index begin, Index end) {
    TileLoop<Accumulator, Left::kAlongDepth, Right::kAlongDepth>::run(
        accumulator, begin, end, static_cast<int>(lesser<Index>(shape.rows - first_row, Accumulator::kSize)),
        [&](Index first, int outer, int k) {
          return read_run<Width>(left, batch, first_row + outer, shape.rows, first + k, shape.k_extent);
        },
        [&](Index first, int outer, int k) {
          return read_run<Width>(right, batch, first_column + outer, shape.columns, first + k, shape.k_extent);
        });
  };
  const auto finish = [&](auto& accumulator) {
    PLUGSMITH_UNROLL
    for (int index = 0; index < Accumulator::kCount; ++index) {
      const Index row = first_row + Accumulator::row(index);
      const Index column = first_column + Accumulator::column(index);
      if (row < shape.rows && column < shape.columns) {
        epilogue(batch, row, column, accumulator[index]);
      }
    }
  };
  if constexpr (Exact) {
    Lanes<int32_t, Accumulator::kCount> totals{};
    for (Index begin = 0; begin < shape.k_extent; begin += kExactK) {
      Accumulator accumulator;
      add(accumulator, begin, lesser<Index>(begin + kExactK, shape.k_extent));
      PLUGSMITH_UNROLL
      for (int index = 0; index < Accumulator::kCount; ++index) {
        totals[index] += static_cast<int32_t>(accumulator[index]);
      }
    }
    finish(totals);
  } else {
    Accumulator accumulator;
    add(accumulator, 0, shape.k_extent);
    finish(accumulator);
  }
}

template <class T, int Size, int Width, class Left, class Right, class Epilogue, class Index, class Problem>
Status launch_product(const Problem& problem, int64_t batches, int64_t rows, int64_t columns, int64_t k_extent) {
  constexpr bool kExact = std::is_same_v<T, SmallInteger>;
  using Accumulator = std::conditional_t<std::is_arithmetic_v<T>, PlainAccumulator<T, Size>,
                                         TensorCoreAccumulator<std::conditional_t<kExact, Half, T>, Size>>;
  const ProductShape<Index> shape{static_cast<Index>(rows), static_cast<Index>(columns), static_cast<Index>(k_extent),
                                  Radix<Index>(divide_up(rows, Size)), Radix<Index>(divide_up(columns, Size))};
  const Grid grid{batches * divide_up(rows, Size) * divide_up(columns, Size), Accumulator::kThreads,
                  TileLoop<Accumulator, Left::kAlongDepth, Right::kAlongDepth>::kSharedBytes};
  return launch_with_pdl(product_kernel<Accumulator, kExact, Width, Left, Right, Epilogue, Index>, grid, problem.stream,
                         Left(problem), Right(problem), Epilogue(problem), shape);
}

}  // namespace detail

/// Queues the products. T is the type in which the operands are multiplied.
template <class T, template <class, int> class Left, template <class, int> class Right, class Epilogue, class Index,
          class Problem>
Status run_product(const Problem& problem, int64_t batches, int64_t rows, int64_t columns, int64_t k_extent) {
  if constexpr (sizeof(Index) == 4) {  // Each variant takes time to compile, and larger tensors are rare.
    using WideLeft = Left<Index, kRun>;
    using WideRight = Right<Index, kRun>;
    if (WideLeft::fits(problem) && WideRight::fits(problem)) {
      if constexpr (std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>) {
        if (batches * (rows / 128) * (columns / 128) >= device_limits().multiprocessors) {
          return detail::launch_product<T, 128, kRun, WideLeft, WideRight, Epilogue, Index>(problem, batches, rows,
                                                                                            columns, k_extent);
        }
      }
      return detail::launch_product<T, 64, kRun, WideLeft, WideRight, Epilogue, Index>(problem, batches, rows, columns,
                                                                                       k_extent);
    }
  }
  return detail::launch_product<T, 64, 1, Left<Index, 1>, Right<Index, 1>, Epilogue, Index>(problem, batches, rows,
                                                                                            columns, k_extent);
}

}  // namespace plugsmith
