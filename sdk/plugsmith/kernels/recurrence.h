// The skeleton for recurrences that are independent across items. A thread takes an item through all its steps, and
// keeps its state in registers.
//
//   State start(Index item);
//   auto step(Index item, Index step);    reads, and returns a function from the state to the next, which also writes
//
// A thread reads for Step::kAhead steps before it takes any, so that those loads are in flight together.
#pragma once

#include "plugsmith/kernels/chain.h"

namespace plugsmith {
namespace detail {

constexpr int kRecurrenceThreads = 64;

/// Reads for the last of the steps first, and so applies them in order.
template <int Count, class Step, class Index, class State>
PLUGSMITH_DEVICE State take_steps(const Step& step, Index item, Index first, const State& state) {
  const auto last = step(item, first + (Count - 1));
  if constexpr (Count > 1) {
    return last(take_steps<Count - 1>(step, item, first, state));
  } else {
    return last(state);
  }
}

template <class Index, class Start, class Step>
__global__ void __launch_bounds__(kRecurrenceThreads)
    recurrence_kernel(const Start start, const Step step, Index items, Index steps) {
  pdl_wait_and_trigger();
  const Index item = static_cast<Index>(blockIdx.x) * kRecurrenceThreads + static_cast<Index>(threadIdx.x);
  if (item >= items) {
    return;
  }
  auto state = start(item);
  Index done = 0;
  for (; done + Step::kAhead <= steps; done += Step::kAhead) {
    state = take_steps<Step::kAhead>(step, item, done, state);
  }
  PLUGSMITH_NO_UNROLL
  for (; Step::kAhead > 1 && done < steps; ++done) {
    state = step(item, done)(state);
  }
}

}  // namespace detail

template <class Index, class Start, class Step>
Status run_recurrence(Stream stream, const Start& start, const Step& step, int64_t items, int64_t steps) {
  using namespace detail;
  return launch_with_pdl(recurrence_kernel<Index, Start, Step>,
                         {divide_up(items, kRecurrenceThreads), kRecurrenceThreads}, stream, start, step,
                         static_cast<Index>(items), static_cast<Index>(steps));
}

}  // namespace plugsmith
