// The kernels that only move rows: max pooling, densifying and trimming.
#include "plugsmith/device/atomic.h"
#include "sparse/problem.h"
#include "sparse/sites.cuh"
#include "sparse/spread.cuh"

namespace plugsmith::sparse {
namespace {

/// A site without sources becomes 0. NaN wins.
template <class T, int Width>
__global__ void __launch_bounds__(kThreads) max_pool_kernel(const Layer problem) {
  using Values = Vector<T, Width>;
  pdl_wait_and_trigger();
  const int parts = problem.channels / Width;
  for_each_item(int64_t{rows_in_use(*problem.count, problem.rows)} * parts, [&](int64_t item) {
    const auto row = static_cast<int32_t>(item / parts);
    const Values* features = static_cast<const Values*>(problem.features) + item % parts;
    Values largest{};
    bool found = false;
    for (int tap = 0; tap < problem.taps; ++tap) {
      if (const int32_t source = problem.map[tap * problem.rows + row]; is_below(source, problem.feature_rows)) {
        const auto values = load<Values>(features + int64_t{source} * parts);
        PLUGSMITH_UNROLL
        for (int index = 0; index < Width; ++index) {
          const auto value = static_cast<float>(values[index]);
          if (!found || value > static_cast<float>(largest[index]) || std::isnan(value)) {
            largest[index] = values[index];
          }
        }
        found = true;
      }
    }
    store(static_cast<Values*>(problem.output) + item, largest);
  });
}

__global__ void __launch_bounds__(kThreads) disown_kernel(uint32_t* owners, int64_t cells) {
  pdl_wait_and_trigger();
  for_each_item(cells, [&](int64_t cell) { owners[cell] = UINT32_MAX; });
}

__global__ void __launch_bounds__(kThreads) own_kernel(const Densification problem) {
  pdl_wait_and_trigger();
  for_each_item(rows_in_use(*problem.sites.count, problem.sites.rows), [&](int32_t row) {
    if (const Point point = read_point(problem.sites, row); contains(problem.sites.lattice, point)) {
      const int64_t* strides = problem.strides;
      const int64_t cell =
          point.batch * strides[0] + point.at[0] * strides[1] + point.at[1] * strides[2] + point.at[2] * strides[3];
      atomic_min(problem.owners + cell, static_cast<uint32_t>(row));
    }
  });
}

/// Writes every element once. A thread takes Cells neighbours by Channels, and transposes them in its registers.
template <class T, int Cells, int Channels>
__global__ void __launch_bounds__(kThreads) densify_kernel(const Densification problem, int64_t items) {
  using Values = Vector<T, Channels>;
  pdl_wait_and_trigger();
  const int64_t runs = problem.inner / Cells;
  const int parts = problem.channels / Channels;
  for_each_item(items, [&](int64_t item) {
    const int64_t line = item / runs;
    const int64_t outer = line / parts;
    const int64_t place = (item - line * runs) * Cells;
    const Values* features = static_cast<const Values*>(problem.features) + (line - outer * parts);
    const auto* owners = problem.owners + outer * problem.inner + place;
    constexpr int kAtOnce = lesser(Cells, 4);
    Vector<uint32_t, kAtOnce> some{};
    Values rows[Cells];
    PLUGSMITH_UNROLL
    for (int cell = 0; cell < Cells; ++cell) {
      some = cell % kAtOnce == 0 ? load<Vector<uint32_t, kAtOnce>>(owners + cell) : some;
      const uint32_t owner = some[cell % kAtOnce];
      rows[cell] = gather(features, static_cast<int32_t>(owner) * parts);
    }
    T* output = static_cast<T*>(problem.output) + line * Channels * problem.inner + place;
    if constexpr (Cells == 1) {
      store(output, rows[0]);
    } else {
      PLUGSMITH_UNROLL
      for (int channel = 0; channel < Channels; ++channel) {
        Vector<T, Cells> run;
        PLUGSMITH_UNROLL
        for (int cell = 0; cell < Cells; ++cell) {
          run[cell] = rows[cell][channel];
        }
        store_global(output + channel * problem.inner, run);
      }
    }
  });
}

template <class Word>
__global__ void __launch_bounds__(kThreads) trim_kernel(const Trimming problem) {
  pdl_wait_and_trigger();
  const int32_t count = rows_in_use(*problem.count, problem.rows);
  for_each_item(count * problem.row_bytes / static_cast<int64_t>(sizeof(Word)), [&](int64_t word) {
    store(static_cast<Word*>(problem.output) + word, load<Word>(static_cast<const Word*>(problem.input) + word));
  });
  for_each_item(problem.length != nullptr ? 1 : 0, [&](int /*item*/) { *problem.length = count; });
}

bool has_vectors(const void* input, const void* output, int64_t row_bytes) {
  return are_aligned(input, output) && row_bytes % 16 == 0;
}

template <class T>
Status max_pool(const Layer& problem) {
  constexpr int kWidth = 16 / sizeof(T);
  const bool is_wide = has_vectors(problem.features, problem.output, problem.channels * int64_t{sizeof(T)});
  return launch_with_pdl(is_wide ? max_pool_kernel<T, kWidth> : max_pool_kernel<T, 1>,
                         spread(int64_t{problem.rows} * problem.channels / (is_wide ? kWidth : 1)), problem.stream,
                         problem);
}

template <class T>
Status densify(const Densification& problem) {
  constexpr int kWidth = 16 / sizeof(T);
  const bool is_wide = has_vectors(problem.features, problem.output, problem.channels * int64_t{sizeof(T)});
  const auto start = [&](auto kernel, int elements) {
    const int64_t items = problem.sites.lattice.cells() * problem.channels / elements;
    return launch_with_pdl(kernel, spread(items), problem.stream, problem, items);
  };
  return is_wide && problem.inner % kWidth == 0 ? start(densify_kernel<T, kWidth, kWidth>, kWidth * kWidth)
         : is_wide && problem.inner == 1        ? start(densify_kernel<T, 1, kWidth>, kWidth)
                                                : start(densify_kernel<T, 1, 1>, 1);
}

}  // namespace

Status run_max_pool(const Layer& problem) {
  return problem.type == DataType::kFloat16 ? max_pool<Half>(problem) : max_pool<float>(problem);
}

Status run(const Densification& problem) {
  const int64_t cells = problem.sites.lattice.cells();
  PLUGSMITH_TRY(launch_with_pdl(disown_kernel, spread(cells), problem.stream, problem.owners, cells));
  PLUGSMITH_TRY(launch_with_pdl(own_kernel, spread(problem.sites.rows), problem.stream, problem));
  return problem.type == DataType::kFloat16 ? densify<uint16_t>(problem) : densify<uint32_t>(problem);
}

Status run(const Trimming& problem) {
  return launch_with_pdl(has_vectors(problem.input, problem.output, problem.row_bytes)
                             ? trim_kernel<Vector<uint32_t, 4>>
                             : trim_kernel<uint16_t>,
                         spread(problem.rows * problem.row_bytes / 16 + 1), problem.stream, problem);
}

}  // namespace plugsmith::sparse
