// A block takes one sequence, a chunk at a time, and a thread has 32 consecutive bytes of that.
//
// A stretch of the recurrence maps the state h to decay·h + gain. Such maps compose, so for each state in turn a thread
// composes its own, the block scans those, and the thread then runs its stretch from the state that reaches it. The
// states never reach global memory, and nothing is divided by a decay, which may be 0.
#include "plugsmith/device.h"
#include "plugsmith/variants.h"
#include "selective_scan/problem.h"

namespace plugsmith::selective_scan {
namespace {

template <class T>
constexpr int kRun = 32 / sizeof(T);
constexpr int kMostWarps = 16;  // As many as a multiprocessor has registers for
constexpr float kLog2E = 1.44269504F;

struct Stretch {
  float decay;
  float gain;

  PLUGSMITH_DEVICE float apply(float state) const { return fmaf(decay, state, gain); }
  PLUGSMITH_DEVICE Stretch then(const Stretch& next) const { return {decay * next.decay, next.apply(gain)}; }
};

/// Each array has two halves, which are used in turn, so that one barrier for each state and chunk is enough.
struct ScanMemory {
  Stretch totals[2][kMostWarps];
  float states[2][kMostStates];  ///< At the chunk's start
  float rates[kMostStates];      ///< Times log2(e)
};

/// log(1 + e^x). Near 1 the logarithm's error is too large for its result, so there a series stands in.
PLUGSMITH_DEVICE float softplus(float x) {
  const float small = fast_exp2(-kLog2E * fabsf(x));
  const float series = small * fmaf(small, fmaf(small, fmaf(small, -0.25F, 1 / 3.0F), -0.5F), 1);
  return fmaxf(x, 0) + (small < 1 / 32.0F ? series : fast_log2(1 + small) * (1 / kLog2E));
}

/// The state that reaches this thread's stretch. `totals` is the half of that array whose turn it is.
PLUGSMITH_DEVICE float state_before(Stretch through, const float& at_start, Stretch* totals) {
  const int lane = static_cast<int>(threadIdx.x % kWarpSize);
  const int warp = static_cast<int>(threadIdx.x / kWarpSize);
  PLUGSMITH_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const Stretch earlier{shuffle(through.decay, lane - distance), shuffle(through.gain, lane - distance)};
    through = lane >= distance ? earlier.then(through) : through;
  }
  if (lane == kWarpSize - 1) {
    totals[warp] = through;
  }
  __syncthreads();
  float state = at_start;
  PLUGSMITH_NO_UNROLL
  for (int earlier = 0; earlier < warp; ++earlier) {
    state = totals[earlier].apply(state);
  }
  const float of_neighbour = shuffle(through.apply(state), lane - 1);
  return lane == 0 ? state : of_neighbour;
}

/// A thread's positions in one chunk. Those outside the sequence have a step of 0, which changes no state.
/// With `IsAligned`, all rows are whole, aligned vectors.
template <class T, bool IsAligned>
class Positions {
 public:
  static constexpr int kCount = kRun<T>;
  using Values = Run<T, kCount>;

  PLUGSMITH_DEVICE Positions(const Problem& problem, int32_t first) : problem_(problem), first_(first) {}

  /// Beyond the end of an aligned row it reads the last vector again, which spares a branch.
  PLUGSMITH_DEVICE Values read(const void* tensor, int64_t row) const {
    const T* start = static_cast<const T*>(tensor) + row;
    if constexpr (IsAligned) {
      Values values;
      PLUGSMITH_UNROLL
      for (int vector = 0; vector < Values::kVectors; ++vector) {
        const uint32_t position = lesser(first_ + vector * Values::kWidth, problem_.length - Values::kWidth);
        values.vectors[vector] = load_read_only<Vector<uint32_t, 4>>(advance(start, position));
      }
      return values;
    } else {
      return load_run<kCount>(start, first_, problem_.length);
    }
  }

  PLUGSMITH_DEVICE void start(int64_t row, float skip, float bias) {
    const Values steps = read(problem_.steps, row);
    const Values inputs = read(problem_.input, row);
    PLUGSMITH_UNROLL
    for (int at = 0; at < kCount; ++at) {
      steps_[at] = steps[at] + bias;
    }
    if (problem_.softplus) {
      PLUGSMITH_UNROLL
      for (int at = 0; at < kCount; ++at) {
        steps_[at] = softplus(steps_[at]);
      }
    }
    if (first_ < 0 || first_ + kCount > problem_.length) {
      PLUGSMITH_UNROLL
      for (int at = 0; at < kCount; ++at) {
        steps_[at] = is_below(first_ + at, problem_.length) ? steps_[at] : 0;
      }
    }
    PLUGSMITH_UNROLL
    for (int at = 0; at < kCount; ++at) {
      inputs_[at] = inputs[at] * steps_[at];
      outputs_[at] = inputs[at] * skip;
      sum_of_steps_ += steps_[at];
    }
  }

  /// Works out each position's stretch for one state, and gives that of all together.
  PLUGSMITH_DEVICE Stretch compose(const Values& input_map, float rate) {
    float gain = 0;
    PLUGSMITH_UNROLL
    for (int at = 0; at < kCount; ++at) {
      each_[at] = {fast_exp2(steps_[at] * rate), inputs_[at] * input_map[at]};
      gain = at == 0 ? each_[at].gain : each_[at].apply(gain);
    }
    return {fast_exp2(sum_of_steps_ * rate), gain};
  }

  /// Adds that state's share to the outputs, and gives the state after the last position.
  PLUGSMITH_DEVICE float run_from(float state, const Values& output_map) {
    PLUGSMITH_UNROLL
    for (int at = 0; at < kCount; ++at) {
      state = each_[at].apply(state);
      outputs_[at] = fmaf(state, output_map[at], outputs_[at]);
    }
    return state;
  }

  PLUGSMITH_DEVICE void finish(int64_t row) {
    if (problem_.gate != nullptr) {
      const Values gate = read(problem_.gate, row);
      PLUGSMITH_UNROLL
      for (int at = 0; at < kCount; ++at) {
        outputs_[at] *= gate[at] * fast_reciprocal(1 + fast_exp2(-kLog2E * gate[at]));
      }
    }
    if (problem_.has_float32_output) {
      store_run(static_cast<float*>(problem_.output) + row, first_, problem_.length, outputs_);
    } else {
      store_run(static_cast<T*>(problem_.output) + row, first_, problem_.length, outputs_);
    }
  }

 private:
  const Problem& problem_;
  int32_t first_;
  float steps_[kCount];
  float inputs_[kCount];  ///< Times their steps
  float outputs_[kCount];
  float sum_of_steps_ = 0;
  Stretch each_[kCount];
};

/// Few blocks share a multiprocessor, so each must have its next chunk on the way from memory. A group's channels share
/// their maps, so each asks for those of one state.
template <class T>
PLUGSMITH_DEVICE void prefetch_at(const Problem& problem, int64_t row, int64_t map_row, int32_t position) {
  if (!is_below(position, problem.length) || problem.states == 0) {
    return;
  }
  const int64_t in_maps = map_row + int64_t{blockIdx.x % problem.states} * problem.length + position;
  prefetch(static_cast<const T*>(problem.input_maps) + in_maps);
  prefetch(static_cast<const T*>(problem.output_maps) + in_maps);
  prefetch(static_cast<const T*>(problem.steps) + row + position);
  prefetch(static_cast<const T*>(problem.input) + row + position);
  if (problem.gate != nullptr) {
    prefetch(static_cast<const T*>(problem.gate) + row + position);
  }
}

template <class T, bool IsAligned>
__global__ void __launch_bounds__(kMostWarps* kWarpSize) scan_kernel(const Problem problem) {
  ScanMemory& memory = *shared_memory<ScanMemory>();
  const auto channel = static_cast<int32_t>(blockIdx.x % problem.channels);
  const int64_t group = blockIdx.x / (problem.channels / problem.groups);  // It counts through the batch.
  const int64_t row = int64_t{blockIdx.x} * problem.length;
  const int64_t first_map_row = group * problem.states * problem.length;
  prefetch_at<T>(problem, row, first_map_row, threadIdx.x * kRun<T>);
  for (int state = threadIdx.x; state < problem.states; state += blockDim.x) {
    memory.states[0][state] = 0;
    memory.rates[state] = problem.rates.real(int64_t{channel} * problem.states + state) * kLog2E;
  }
  const float skip = problem.skip.data != nullptr ? problem.skip.real(channel) : 0;
  const float bias = problem.bias.data != nullptr ? problem.bias.real(channel) : 0;
  __syncthreads();

  // The chunks start where the input is aligned. So are then the steps, the gate and the output, but not the maps.
  const int32_t start = IsAligned ? 0 : -misalignment_of(static_cast<const T*>(problem.input) + row);
  const int32_t span = blockDim.x * kRun<T>;
  int half = 0;
  int turn = 0;
  for (int32_t chunk = start; chunk < problem.length; chunk += span, half ^= 1) {
    const int32_t first = chunk + threadIdx.x * kRun<T>;
    prefetch_at<T>(problem, row, first_map_row, first + span);
    Positions<T, IsAligned> positions(problem, first);
    int64_t map_row = first_map_row;
    auto input_map = problem.states > 0 ? positions.read(problem.input_maps, map_row) : Run<T, kRun<T>>{};
    positions.start(row, skip, bias);
    PLUGSMITH_NO_UNROLL
    for (int state = 0; state < problem.states; ++state, turn ^= 1) {
      // Each map is asked for half a round before it is needed.
      const auto output_map = positions.read(problem.output_maps, map_row);
      const Stretch own = positions.compose(input_map, memory.rates[state]);
      map_row += problem.length;
      if (state + 1 < problem.states) {
        input_map = positions.read(problem.input_maps, map_row);
      }
      const float last =
          positions.run_from(state_before(own, memory.states[half][state], memory.totals[turn]), output_map);
      if (threadIdx.x == blockDim.x - 1) {
        memory.states[half ^ 1][state] = last;
      }
    }
    positions.finish(row);
  }

  __syncthreads();
  for (int state = threadIdx.x; problem.last_state != nullptr && state < problem.states; state += blockDim.x) {
    problem.last_state[int64_t{blockIdx.x} * problem.states + state] = memory.states[half][state];
  }
}

/// More warps shorten a sequence's time, but wait for each other. So it takes only as many as fill the GPU.
template <class T>
int warps_for(const Problem& problem) {
  const int64_t to_fill = int64_t{kMostWarps} * device_limits().multiprocessors / (problem.batch * problem.channels);
  const int64_t to_cover = divide_up(problem.length, kRun<T> * kWarpSize);
  return static_cast<int>(std::clamp<int64_t>(std::min(to_fill, to_cover), 1, kMostWarps));
}

}  // namespace

Status scan(const Problem& problem, DataType type, Stream stream) {
  if (problem.batch * problem.channels == 0) {
    return {};
  }
  return with_compiled_type(type, [&](auto element) {
    using T = decltype(element);
    const bool is_aligned =
        problem.length * sizeof(T) % 16 == 0 &&
        are_aligned(problem.input, problem.steps, problem.input_maps, problem.output_maps, problem.gate);
    const Launch config{static_cast<unsigned>(problem.batch * problem.channels),
                        static_cast<unsigned>(warps_for<T>(problem) * kWarpSize), sizeof(ScanMemory), stream};
    return launch(is_aligned ? scan_kernel<T, true> : scan_kernel<T, false>, config, problem);
  });
}

}  // namespace plugsmith::selective_scan
