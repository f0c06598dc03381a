// A block takes one sequence, a chunk at a time, and a thread has eight consecutive positions of that.
//
// A stretch of the recurrence maps the state h to decay·h + gain. Such maps compose, so for each state in turn a thread
// composes its own, the block scans those, and the thread then runs its stretch from the state that reaches it. The
// states never reach global memory, and nothing is divided by a decay, which may be 0.
#include "plugsmith/device.h"
#include "plugsmith/variants.h"
#include "selective_scan/problem.h"

namespace plugsmith::selective_scan {
namespace {

constexpr int kRun = 8;
constexpr int kMostWarps = 8;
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

/// A thread's positions in each row. Beyond the sequence it reads zeros.
template <class T>
struct Run {
  static constexpr int kWidth = 16 / sizeof(T);

  int32_t first;
  int count;
  bool is_whole;  ///< It has all its positions, and is aligned.

  PLUGSMITH_DEVICE void read(const T* row, float (&values)[kRun]) const {
    if (!is_whole) {
      PLUGSMITH_UNROLL
      for (int at = 0; at < kRun; ++at) {
        values[at] = at < count ? static_cast<float>(row[first + at]) : 0;
      }
      return;
    }
    PLUGSMITH_UNROLL
    for (int start = 0; start < kRun; start += kWidth) {
      const auto words = load_read_only<Vector<uint32_t, 4>>(row + first + start);
      PLUGSMITH_UNROLL
      for (int at = 0; at < kWidth; ++at) {
        values[start + at] = element_of<T>(words, at);
      }
    }
  }

  template <class Out>
  PLUGSMITH_DEVICE void write(Out* row, const float (&values)[kRun]) const {
    constexpr int kOutWidth = 16 / sizeof(Out);
    PLUGSMITH_UNROLL
    for (int start = 0; start < kRun; start += kOutWidth) {
      Vector<Out, kOutWidth> vector;
      PLUGSMITH_UNROLL
      for (int at = 0; at < kOutWidth; ++at) {
        vector[at] = Out(values[start + at]);
        if (!is_whole && start + at < count) {
          row[first + start + at] = vector[at];
        }
      }
      if (is_whole) {
        store(row + first + start, vector);
      }
    }
  }
};

PLUGSMITH_DEVICE Stretch shuffle_up(const Stretch& own, int distance) {
  const Stretch earlier{shuffle(own.decay, lane_index() - distance), shuffle(own.gain, lane_index() - distance)};
  return lane_index() >= distance ? earlier : Stretch{1, 0};
}

/// The state that reaches this thread's stretch. `totals` is the half of that array whose turn it is.
PLUGSMITH_DEVICE float state_before(Stretch through, const float& at_start, Stretch* totals) {
  PLUGSMITH_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    through = shuffle_up(through, distance).then(through);
  }
  const int warp = static_cast<int>(threadIdx.x / kWarpSize);
  if (lane_index() == kWarpSize - 1) {
    totals[warp] = through;
  }
  __syncthreads();
  float state = at_start;
  for (int earlier = 0; earlier < warp; ++earlier) {
    state = totals[earlier].apply(state);
  }
  return shuffle_up(through, 1).apply(state);
}

template <class T>
PLUGSMITH_DEVICE void write_gated(const Problem& problem, const Run<T>& run, int64_t row, float (&outputs)[kRun]) {
  if (problem.gate != nullptr) {
    float gate[kRun];
    run.read(static_cast<const T*>(problem.gate) + row, gate);
    PLUGSMITH_UNROLL
    for (int at = 0; at < kRun; ++at) {
      outputs[at] *= gate[at] / (1 + expf(-gate[at]));
    }
  }
  if (problem.has_float32_output) {
    run.write(static_cast<float*>(problem.output) + row, outputs);
  } else {
    run.write(static_cast<T*>(problem.output) + row, outputs);
  }
}

template <class T>
__global__ void __launch_bounds__(kMostWarps* kWarpSize) scan_kernel(const Problem problem, bool is_aligned) {
  ScanMemory& memory = *shared_memory<ScanMemory>();
  const int64_t sequence = blockIdx.x;
  const auto channel = static_cast<int32_t>(blockIdx.x % problem.channels);
  const int64_t group = sequence / (problem.channels / problem.groups);  // It counts through the batch.
  const int64_t row = sequence * problem.length;
  for (int state = threadIdx.x; state < problem.states; state += blockDim.x) {
    memory.states[0][state] = 0;
    memory.rates[state] = problem.rates.real(int64_t{channel} * problem.states + state) * kLog2E;
  }
  const float skip = problem.skip.data != nullptr ? problem.skip.real(channel) : 0;
  const float bias = problem.bias.data != nullptr ? problem.bias.real(channel) : 0;
  __syncthreads();

  int half = 0;
  int turn = 0;
  for (int32_t chunk = 0; chunk < problem.length; chunk += blockDim.x * kRun, half ^= 1) {
    const int32_t first = chunk + threadIdx.x * kRun;
    const Run<T> run{first, problem.length - first, is_aligned && first < problem.length};
    float steps[kRun];
    float inputs[kRun];
    float outputs[kRun];
    run.read(static_cast<const T*>(problem.steps) + row, steps);
    run.read(static_cast<const T*>(problem.input) + row, inputs);
    PLUGSMITH_UNROLL
    for (int at = 0; at < kRun; ++at) {
      const float step = steps[at] + bias;
      steps[at] = at >= run.count ? 0 : problem.softplus && step <= 20 ? log1pf(expf(step)) : step;
      outputs[at] = skip * inputs[at];
      inputs[at] *= steps[at];
    }

    for (int state = 0; state < problem.states; ++state, turn ^= 1) {
      const int64_t map_row = (group * problem.states + state) * problem.length;
      float input_map[kRun];
      float output_map[kRun];
      run.read(static_cast<const T*>(problem.input_maps) + map_row, input_map);
      run.read(static_cast<const T*>(problem.output_maps) + map_row, output_map);
      Stretch positions[kRun];
      Stretch own{1, 0};
      PLUGSMITH_UNROLL
      for (int at = 0; at < kRun; ++at) {
        positions[at] = {exp2f(steps[at] * memory.rates[state]), inputs[at] * input_map[at]};
        own = own.then(positions[at]);
      }
      float value = state_before(own, memory.states[half][state], memory.totals[turn]);
      PLUGSMITH_UNROLL
      for (int at = 0; at < kRun; ++at) {
        value = positions[at].apply(value);
        outputs[at] = fmaf(value, output_map[at], outputs[at]);
      }
      if (threadIdx.x == blockDim.x - 1) {
        memory.states[half ^ 1][state] = value;
      }
    }

    write_gated(problem, run, row, outputs);
  }

  __syncthreads();
  for (int state = threadIdx.x; problem.last_state != nullptr && state < problem.states; state += blockDim.x) {
    problem.last_state[sequence * problem.states + state] = memory.states[half][state];
  }
}

/// More warps shorten a sequence's time, but wait for each other. So it takes only as many as fill the GPU.
int warps_for(const Problem& problem) {
  constexpr int64_t kWarpsPerMultiprocessor = 24;
  const int64_t to_fill =
      kWarpsPerMultiprocessor * device_limits().multiprocessors / (problem.batch * problem.channels);
  const int64_t to_cover = divide_up(problem.length, kRun * kWarpSize);
  return static_cast<int>(std::clamp<int64_t>(std::min(to_fill, to_cover), 1, kMostWarps));
}

}  // namespace

Status scan(const Problem& problem, DataType type, Stream stream) {
  if (problem.batch * problem.channels == 0) {
    return {};
  }
  const bool is_aligned = problem.length % kRun == 0 && are_aligned(problem.input, problem.steps, problem.input_maps,
                                                                    problem.output_maps, problem.gate, problem.output);
  const Launch config{static_cast<unsigned>(problem.batch * problem.channels),
                      static_cast<unsigned>(warps_for(problem) * kWarpSize), sizeof(ScanMemory), stream};
  return with_compiled_type(
      type, [&](auto element) { return launch(scan_kernel<decltype(element)>, config, problem, is_aligned); });
}

}  // namespace plugsmith::selective_scan
