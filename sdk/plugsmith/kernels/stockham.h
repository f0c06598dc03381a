// Fourier transforms in one pass for each factor of the length. See fourier.h.
//
// A block takes several lines through all their passes in shared memory, with neighbouring threads on neighbouring
// lines, so that no access conflicts. Lines that are side by side in memory go straight into the first pass and out of
// the last. A contiguous real line of even length is transformed as a complex one of half that length. Lines too long
// for shared memory take one launch for each pass. A prime factor p above 13 costs p operations for each point.
#pragma once

#include "plugsmith/kernels/butterflies.h"

namespace plugsmith::detail {

constexpr int kFourierThreads = 256;
constexpr int kFourierBlocks = 4;  ///< The blocks on each multiprocessor, which limit the registers
constexpr int kMostPasses = 8;
constexpr int kSharedLineBytes = 16 << 10;  ///< The size of the longest line that stays in shared memory

/// The result is [lines / stride, bins, stride, Parts]. An inverse transform conjugates on the way in and out.
template <class Prologue, class Output, class Index, bool Inverse, int Parts>
struct Transform {
  using Real = std::remove_reference_t<decltype(std::declval<Prologue>()(Index{}, Index{})[0])>;
  using Value = Complex<std::remove_const_t<Real>>;

  static constexpr int kParts = Parts;

  Prologue prologue;
  Output* output;
  Index lines;
  int32_t length;
  Radix<int32_t> bins;
  Radix<Index> stride;
  Real scale;  ///< 1 / length

  Transform(const Prologue& prologue, Output* output, int64_t lines, int64_t length, int64_t bins, int64_t stride)
      : prologue(prologue),
        output(output),
        lines(static_cast<Index>(lines)),
        length(static_cast<int32_t>(length)),
        bins(bins),
        stride(stride),
        scale(1 / static_cast<Real>(length)) {}

  PLUGSMITH_DEVICE Value read(Index line, int32_t position) const {
    const auto parts = prologue(line, position);
    return {parts[0], Inverse ? -parts[1] : parts[1]};
  }

  PLUGSMITH_DEVICE Output* start_of(Index line) const {
    return output + (line / stride * bins.value() * stride.value() + line % stride) * Parts;
  }

  template <bool Aligned>
  PLUGSMITH_DEVICE void write(Output* place, Value value) const {
    value = Inverse ? value.conjugate() * scale : value;
    Lanes<Real, Parts> parts;
    parts[Parts - 1] = value.im;
    parts[0] = value.re;
    store_lanes<Aligned ? 2 : 1>(place, parts);
  }
};

/// Where one line's pass reads and writes: `from` and `to`, or the prologue and the result themselves.
template <class Transform, class Index, bool Aligned>
struct Ends {
  using Value = typename Transform::Value;

  const Transform& transform;
  Index line;
  const Value* from;
  Value* to;
  int pitch;
  bool is_first;
  bool is_last;

  template <int Count>
  PLUGSMITH_DEVICE Lanes<Value, Count> read(int32_t first, int32_t step) const {
    Lanes<Value, Count> values;
    if (!is_first) {
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        values[n] = from[(first + n * step) * pitch];
      }
    } else {
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        values[n] = transform.read(line, first + n * step);
      }
    }
    return values;
  }

  template <int Count>
  PLUGSMITH_DEVICE void write(int32_t first, int32_t step, const Lanes<Value, Count>& values) const {
    if (!is_last) {
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        to[(first + n * step) * pitch] = values[n];
      }
    } else {
      auto* start = transform.start_of(line);
      PLUGSMITH_UNROLL
      for (int n = 0; n < Count; ++n) {
        if (first + n * step < transform.bins.value()) {
          transform.template write<Aligned>(start + (first + n * step) * (transform.stride.value() * Transform::kParts),
                                            values[n]);
        }
      }
    }
  }
};

struct SharedPlan {
  Radix<int32_t> points;  ///< The length, or half of it
  int line_bits;          ///< A block has 2^line_bits lines.
  int pitch;
  int pass_count;
  FourierPass passes[kMostPasses];
};

/// Brings contiguous lines into shared memory, with neighbouring threads on neighbouring points.
template <class Transform, class Index, class Value>
PLUGSMITH_DEVICE void stage_lines(const Transform& transform, const SharedPlan& plan, Index first_line, int lines,
                                  Value* staged) {
  constexpr int kTogether = 8;
  const int count = plan.points.value() * lines;
  const auto stage = [&](const auto& read) {
    for (int first = threadIdx.x; first < count; first += kTogether * kFourierThreads) {
      Lanes<Value, kTogether> values;
      Lanes<int, kTogether> places;
      PLUGSMITH_UNROLL
      for (int step = 0; step < kTogether; ++step) {
        const int point = lesser(first + step * kFourierThreads, count - 1);
        values[step] = read(first_line + point / plan.points, point % plan.points);
        places[step] = point % plan.points * plan.pitch + point / plan.points;
      }
      PLUGSMITH_UNROLL
      for (int step = 0; step < kTogether; ++step) {
        if (first + step * kFourierThreads < count) {
          staged[places[step]] = values[step];
        }
      }
    }
  };
  if (plan.points.value() < transform.length) {
    stage([&](Index line, int at) {
      return Value{transform.read(line, 2 * at).re, transform.read(line, 2 * at + 1).re};
    });
  } else {
    stage([&](Index line, int at) { return transform.read(line, at); });
  }
}

template <class Transform, class Index, class Value>
PLUGSMITH_DEVICE void unstage_lines(const Transform& transform, const SharedPlan& plan, Index first_line, int lines,
                                    const Value* staged, const Value* roots) {
  const int points = plan.points.value();
  auto* start = transform.output + first_line * transform.bins.value() * Transform::kParts;
  PLUGSMITH_UNROLL_BY(4)
  for (int point = threadIdx.x; point < transform.bins.value() * lines; point += kFourierThreads) {
    const int line = point / transform.bins;
    const int bin = point % transform.bins;
    const int folded = bin < points ? bin : bin - points;
    Value value = staged[folded * plan.pitch + line];
    if (points < transform.length) {  // Separates the transforms of the even and the odd samples, and joins them.
      const Value mirror = staged[(folded == 0 ? 0 : points - folded) * plan.pitch + line].conjugate();
      value = (value + mirror + ((value - mirror) * roots[bin]).times_minus_i()) * 0.5F;
    }
    transform.template write<true>(start + point * Transform::kParts, value);
  }
}

template <class Transform, class Index, bool Staged>
__global__ void __launch_bounds__(kFourierThreads, kFourierBlocks)
    shared_fourier_kernel(const Transform transform, const SharedPlan plan) {
  using Value = typename Transform::Value;
  Value* roots = shared_memory<Value>();
  Value* from = roots + transform.length;
  Value* to = from + plan.points.value() * plan.pitch;
  for (int turn = threadIdx.x; turn < transform.length; turn += kFourierThreads) {
    roots[turn] = root_of_unity<typename Transform::Real>(turn, transform.length);
  }
  pdl_wait_and_trigger();
  const Index first = static_cast<Index>(blockIdx.x) << plan.line_bits;
  const int lines = static_cast<int>(lesser<Index>(transform.lines - first, 1 << plan.line_bits));
  if constexpr (Staged) {
    stage_lines(transform, plan, first, lines, from);
  }
  const int own = static_cast<int>(threadIdx.x) & ((1 << plan.line_bits) - 1);
  const int root_step = plan.points.value() < transform.length ? 2 : 1;
  for (int number = 0; number < plan.pass_count; ++number) {
    __syncthreads();
    const FourierPass pass = plan.passes[number];
    const Ends<Transform, Index, true> ends{transform,
                                            first + own,
                                            from + own,
                                            to + own,
                                            plan.pitch,
                                            !Staged && number == 0,
                                            !Staged && number + 1 == plan.pass_count};
    for (int task = static_cast<int>(threadIdx.x) >> plan.line_bits; task < pass.tasks() && own < lines;
         task += kFourierThreads >> plan.line_bits) {
      fourier_task(pass, task, ends, [&](int turn) { return roots[root_step * turn]; });
    }
    Value* const written = to;
    to = from;
    from = written;
  }
  if constexpr (Staged) {
    __syncthreads();
    unstage_lines(transform, plan, first, lines, from, roots);
  }
}

template <class Transform, class Index, class Value>
__global__ void __launch_bounds__(kFourierThreads)
    global_fourier_kernel(const Transform transform, FourierPass pass, const Value* from, Value* to) {
  pdl_wait_and_trigger();
  const int64_t task = int64_t{blockIdx.x} * kFourierThreads + threadIdx.x;
  const int64_t line = task / pass.tasks();
  if (line < transform.lines) {
    const Ends<Transform, Index, false> ends{transform,
                                             static_cast<Index>(line),
                                             from + line * transform.length,
                                             to + line * transform.length,
                                             1,
                                             pass.done.value() == 1,
                                             pass.turn == 1};
    fourier_task(pass, static_cast<int32_t>(task % pass.tasks()), ends,
                 [&](int32_t turn) { return root_of_unity<typename Transform::Real>(turn, transform.length); });
  }
}

template <class Index, bool Staged, class Transform>
Status transform_in_shared_memory(Stream stream, const Transform& transform, int32_t points) {
  constexpr int kBytes = sizeof(typename Transform::Value);
  SharedPlan plan{Radix<int32_t>(points), 0, 1, 0, {}};
  while ((points << (plan.line_bits + 1)) * kBytes <= kSharedLineBytes && (2 << plan.line_bits) <= kFourierThreads &&
         (Index{1} << plan.line_bits) < transform.lines) {
    ++plan.line_bits;
  }
  plan.pitch = (1 << plan.line_bits) + (plan.line_bits > 1 ? 1 : 0);
  for (int32_t done = 1; done < points || plan.pass_count == 0; done *= plan.passes[plan.pass_count++].radix) {
    plan.passes[plan.pass_count] = FourierPass::after(done, points);
  }
  const size_t bytes = size_t{kBytes} * (transform.length + 2 * points * plan.pitch);
  return launch_with_pdl(shared_fourier_kernel<Transform, Index, Staged>,
                         {divide_up<int64_t>(transform.lines, 1 << plan.line_bits), kFourierThreads, bytes}, stream,
                         transform, plan);
}

template <class Index, bool RealInput, bool Contiguous, class Transform>
Status transform_by_factors(Stream stream, const Transform& transform, void* scratch) {
  using Value = typename Transform::Value;
  const int64_t lines = transform.lines;
  const int64_t length = transform.length;
  const int32_t points = RealInput && Contiguous && length % 2 == 0 ? transform.length / 2 : transform.length;
  const bool is_short = points * sizeof(Value) <= kSharedLineBytes;
  if (is_short && is_aligned(transform.output, Transform::kParts * sizeof(*transform.output))) {
    return transform_in_shared_memory<Index, Contiguous>(stream, transform, points);
  }
  Value* const halves[] = {static_cast<Value*>(scratch), static_cast<Value*>(scratch) + lines * length};
  for (int32_t done = 1, number = 0; done < length || number == 0; ++number) {
    // A short line has no scratch, so a result that is not even aligned to its own elements is summed directly.
    const FourierPass pass = is_short ? FourierPass{transform.length} : FourierPass::after(done, transform.length);
    done *= pass.radix;
    PLUGSMITH_TRY(launch_with_pdl(global_fourier_kernel<Transform, Index, Value>,
                                  {divide_up(lines * pass.tasks(), kFourierThreads), kFourierThreads}, stream,
                                  transform, pass, halves[1 - number % 2], halves[number % 2]));
  }
  return {};
}

}  // namespace plugsmith::detail
