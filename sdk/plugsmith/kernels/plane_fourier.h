// Fourier transforms of real planes along both axes. The prologue is that of fourier.h, and its lines are the rows.
//
// A block takes a plane through all its passes in shared memory, so the rows' spectra never reach global memory. Two
// real rows are transformed as one complex row, and the first pass down the columns separates them by their symmetry.
// Planes that do not suit a block are transformed one axis after the other.
#pragma once

#include <optional>

#include "plugsmith/kernels/fourier.h"

namespace plugsmith {
namespace detail {

constexpr int kPlanePointsPerThread = 16;
constexpr int kLeastPlanePoints = 256;  ///< With fewer, most of a warp would be idle.
constexpr int kMostPlanePoints = 4096;  ///< With more, too few blocks share a multiprocessor to hide their loads.
constexpr int kPlaneThreads = kMostPlanePoints / kPlanePointsPerThread;

struct PlanePass {
  FourierPass pass;
  Radix<int32_t> lines{1};
  int32_t pitch = 0;
  int32_t first_root = 0;
};

/// Neighbouring lines are side by side in shared memory: at first the pairs of rows, and then the columns.
struct PlanePlan {
  int32_t height;
  Radix<int32_t> width;
  int32_t bins;
  int32_t pairs;   ///< Pair p has row p as its real part, and row p + height / 2 as its imaginary part.
  int32_t pitch;   ///< The pairs' pitch. It is odd, so that accesses along a row do not conflict either.
  int32_t points;  ///< The size of each of the two buffers
  int row_passes = 0;
  int pass_count = 0;
  PlanePass passes[kMostPasses] = {};

  size_t shared_bytes() const { return sizeof(Complex<float>) * (width.value() + height + 2 * points); }
};

/// Where one line's pass reads and writes.
template <class Output>
struct PlaneEnds {
  using Value = Complex<float>;

  const PlanePlan& plan;
  int32_t line;
  int32_t pitch;
  const Value* from;
  Value* to;
  Output* output;
  bool reads_pairs;
  bool is_last;

  /// Some rows of this column. An even radix means an even height, and then both rows of each pair are among them.
  template <int Count>
  PLUGSMITH_DEVICE Lanes<Value, Count> separate(int32_t first, int32_t step) const {
    constexpr bool kHasBothRows = Count % 2 == 0;
    const Value* own = from + line * plan.pitch;
    const Value* mirror = from + (line == 0 ? 0 : plan.width.value() - line) * plan.pitch;
    Lanes<Value, Count> values;
    PLUGSMITH_UNROLL
    for (int n = 0; n < (kHasBothRows ? Count / 2 : Count); ++n) {
      const int32_t row = first + n * step;
      const bool is_real_part = kHasBothRows || row < plan.pairs;
      const int32_t pair = is_real_part ? row : row - plan.height / 2;
      const Value a = own[pair] * 0.5F;
      const Value b = mirror[pair].conjugate() * 0.5F;
      values[n] = is_real_part ? a + b : (a - b).times_minus_i();
      if constexpr (kHasBothRows) {
        values[n + Count / 2] = (a - b).times_minus_i();
      }
    }
    return values;
  }

  template <int Count>
  PLUGSMITH_DEVICE Lanes<Value, Count> read(int32_t first, int32_t step) const {
    if (reads_pairs) {
      return separate<Count>(first, step);
    }
    const Value* start = from + first * pitch + line;
    Lanes<Value, Count> values;
    PLUGSMITH_UNROLL
    for (int n = 0; n < Count; ++n) {
      values[n] = start[n * (step * pitch)];
    }
    return values;
  }

  template <int Count>
  PLUGSMITH_DEVICE void write(int32_t first, int32_t step, const Lanes<Value, Count>& values) const {
    const int32_t start = first * pitch + line;
    if (is_last) {
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        store_lanes<2>(advance<Output, uint32_t>(output + 2 * start, step * pitch, 2 * sizeof(Output) * n),
                       Lanes<float, 2>{{values[n].re, values[n].im}});
      }
    } else {
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        (to + start)[n * (step * pitch)] = values[n];
      }
    }
  }
};

/// Brings the pairs of rows into shared memory, with neighbouring threads on neighbouring points.
template <class Prologue, class Index>
PLUGSMITH_DEVICE void stage_pairs(const Prologue& prologue, const PlanePlan& plan, Index first_row,
                                  Complex<float>* staged) {
  const int tasks = divide_up(plan.pairs, kPlanePointsPerThread) * plan.width.value();
  for (int task = threadIdx.x; task < tasks; task += blockDim.x) {
    const int first = task / plan.width * kPlanePointsPerThread;
    const int position = task % plan.width;
    Lanes<Complex<float>, kPlanePointsPerThread> values;
    PLUGSMITH_UNROLL
    for (int step = 0; step < kPlanePointsPerThread; ++step) {
      const Index row = first_row + lesser(first + step, plan.pairs - 1);
      values[step] = {prologue(row, position)[0], prologue(row + plan.height / 2, position)[0]};
    }
    PLUGSMITH_UNROLL
    for (int step = 0; step < kPlanePointsPerThread; ++step) {
      if (first + step < plan.pairs) {
        staged[position * plan.pitch + first + step] = values[step];
      }
    }
  }
}

template <class Index, class Prologue, class Output>
__global__ void __launch_bounds__(kPlaneThreads, kFourierBlocks)
    plane_fourier_kernel(const Prologue prologue, Output* output, const PlanePlan plan) {
  const int width = plan.width.value();
  auto* roots = shared_memory<Complex<float>>();
  Complex<float>* from = roots + width + plan.height;
  Complex<float>* to = from + plan.points;
  pdl_wait_and_trigger();
  stage_pairs(prologue, plan, static_cast<Index>(blockIdx.x) * plan.height, from);
  for (int turn = threadIdx.x; turn < width + plan.height; turn += blockDim.x) {
    roots[turn] = root_of_unity<float>(turn < width ? turn : turn - width, turn < width ? width : plan.height);
  }
  output += int64_t{blockIdx.x} * (2 * plan.height * plan.bins);
  for (int number = 0; number < plan.pass_count; ++number) {
    __syncthreads();
    const PlanePass own = plan.passes[number];
    const bool reads_pairs = number == plan.row_passes;
    const bool is_last = number + 1 == plan.pass_count;
    const int count = own.pass.tasks() * own.lines.value();
    for (int index = threadIdx.x; index < count; index += blockDim.x) {
      const PlaneEnds<Output> ends{plan, index % own.lines, own.pitch, from, to, output, reads_pairs, is_last};
      fourier_task(own.pass, index / own.lines, ends, [&](int turn) { return roots[own.first_root + turn]; });
    }
    Complex<float>* const written = to;
    to = from;
    from = written;
  }
}

/// Nothing, unless the plane suits a block.
inline std::optional<PlanePlan> plan_plane(int64_t height, int64_t width, int64_t bins) {
  const int64_t pairs = divide_up(height, 2);
  const int64_t points = std::max(width * (pairs | 1), height * bins);
  if (height < 2 || points < kLeastPlanePoints || points > kMostPlanePoints || has_large_factor(height) ||
      has_large_factor(width)) {
    return std::nullopt;
  }
  PlanePlan plan{static_cast<int32_t>(height), Radix<int32_t>(width),           static_cast<int32_t>(bins),
                 static_cast<int32_t>(pairs),  static_cast<int32_t>(pairs | 1), static_cast<int32_t>(points)};
  const auto add_passes = [&](int32_t length, int32_t lines, int32_t pitch, int32_t first_root) {
    for (int32_t done = 1; done < length; done *= plan.passes[plan.pass_count++].pass.radix) {
      plan.passes[plan.pass_count] = {FourierPass::after(done, length), Radix<int32_t>(lines), pitch, first_root};
    }
  };
  add_passes(plan.width.value(), plan.pairs, plan.pitch, 0);
  plan.row_passes = plan.pass_count;
  add_passes(plan.height, plan.bins, plan.bins, plan.width.value());
  return plan.shared_bytes() <= static_cast<size_t>(device_limits().shared_bytes) ? std::optional(plan) : std::nullopt;
}

/// The columns of spectra that are [planes, height, bins, 2] in scratch memory.
template <class Stored, class Index>
struct StoredColumns {
  const Stored* spectra;
  Index height;
  Radix<Index> bins;

  PLUGSMITH_DEVICE Lanes<float, 2> operator()(Index line, Index position) const {
    return load_lanes<2>(spectra + ((line / bins * height + position) * bins.value() + line % bins) * 2);
  }
};

}  // namespace detail

inline Dim plane_fourier_scratch_bytes(const Dim& planes, const Dim& height, const Dim& width, const Dim& bins) {
  return max(fourier_scratch_bytes(planes * height, width, sizeof(float)),
             fourier_scratch_bytes(planes * bins, height, sizeof(float)));
}

/// Keeps the first `bins` of each of the `rows`. The result is [rows / height, height, bins, 2], and `spectra` has room
/// for as much.
template <class Index, class Prologue, class Output>
Status run_plane_fourier(Stream stream, const Prologue& prologue, Output* output, Output* spectra, void* scratch,
                         int64_t rows, int64_t width, int64_t bins, int64_t /*stride*/, int64_t height) {
  using namespace detail;
  if (rows == 0 || width == 0) {
    return {};
  }
  if (const auto plan = plan_plane(height, width, bins); plan && is_aligned(output, 2 * sizeof(Output))) {
    const int threads = round_up(divide_up(plan->points, kPlanePointsPerThread), kWarpSize);
    return launch_with_pdl(plane_fourier_kernel<Index, Prologue, Output>,
                           {rows / height, threads, plan->shared_bytes()}, stream, prologue, output, *plan);
  }
  PLUGSMITH_TRY((run_fourier<false, true, 2, true, Index>(stream, prologue, spectra, scratch, rows, width, bins, 1)));
  const StoredColumns<Output, Index> columns{spectra, static_cast<Index>(height), Radix<Index>(bins)};
  return run_fourier<false, false, 2, false, Index>(stream, columns, output, scratch, rows / height * bins, height,
                                                    height, bins);
}

}  // namespace plugsmith
