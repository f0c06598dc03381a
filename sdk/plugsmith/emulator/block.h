// Runs the threads of a CUDA block on one CPU thread.
//
// A thread runs until it ends or has to wait for others. Only then does it keep its fibre, so a kernel that never
// cooperates runs as a plain loop. A warp runs as far ahead of the others as its barriers allow, in the order that
// `schedule` picks: a kernel whose result depends on the schedule has a race.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "plugsmith/emulator/context.h"
#include "plugsmith/emulator/copies.h"
#include "plugsmith/emulator/guarded_memory.h"
#include "plugsmith/emulator/scheduler.h"

namespace plugsmith::emulator {

inline uint64_t volume(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

inline dim3 unflatten(uint64_t index, dim3 size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

class Block {
 public:
  Block(dim3 size, size_t shared_bytes, Callback<> kernel)
      : threads_(volume(size)), order_(volume(size)), shared_(shared_bytes, 16), kernel_(kernel) {
    std::iota(order_.begin(), order_.end(), 0);
    for (const int thread : order_) {
      indices_.push_back(unflatten(thread, size));
    }
    if (schedule == Schedule::kReverse) {
      std::reverse(order_.begin(), order_.end());
    }
  }

  static Block& current() { return *running; }
  void* shared_memory() const { return shared_.data(); }

  /// Runs every thread to its end, or to the first fault.
  Status run() {
    running = this;
    std::fill_n(shared_.data(), shared_.size(), kPoison);
    std::fill(threads_.begin(), threads_.end(), Thread{});
    ready_.assign(order_.begin(), order_.end());
    while (fault_.ok() && !ready_.empty()) {
      resume_next();
      if (fault_.ok() && ready_.empty()) {
        fault_ = release_barrier();
      }
    }
    if (fault_.ok() && !shared_.intact()) {
      return Status::error("overrun: a write outside the block's ", shared_.size(), " bytes of shared memory");
    }
    return fault_;
  }

  PendingCopies& copies() { return threads_[active_].copies; }

  void barrier(Site site) { wait(State::kAtBarrier, "barrier", site); }

  void meet(const char* what, uint32_t lanes, Site site, void* offer, Callback<void* const*> combine) {
    const int first = active_ / kWarpSize * kWarpSize;
    const int count = std::min(kWarpSize, static_cast<int>(threads_.size()) - first);
    if ((lanes >> (active_ - first) & 1) == 0) {
      fault("divergent ", what, " at ", site.text(), ": the calling lane is not in its own mask");
    }
    threads_[active_].offer = offer;
    threads_[active_].lanes = lanes;
    void* offers[kWarpSize] = {};
    for (int lane = 0; lane < count; ++lane) {
      const Thread& other = threads_[first + lane];
      if ((lanes >> lane & 1) == 0) {
        continue;
      }
      if (first + lane != active_ && (other.state != State::kAtMeeting || other.lanes != lanes || other.site != site)) {
        return wait(State::kAtMeeting, what, site);
      }
      offers[lane] = other.offer;
    }
    combine(offers);
    for (int step = 0; step < count; ++step) {  // To the front of the queue, so backwards.
      const int lane = schedule == Schedule::kReverse ? step : count - 1 - step;
      if (offers[lane] != nullptr) {
        threads_[first + lane].state = State::kReady;
        ready_.push_front(first + lane);
      }
    }
    wait(State::kReady, what, site);
  }

 private:
  enum class State { kReady, kAtBarrier, kAtMeeting, kEnded };

  struct Fibre {
    Stack stack;
    Context context{stack, &serve};
  };

  struct Thread {
    State state = State::kReady;
    Fibre* fibre = nullptr;
    const char* waiting_in = "";
    Site site;
    uint32_t lanes = 0;
    void* offer = nullptr;
    PendingCopies copies;
  };

  void take_next() {
    active_ = ready_.front();
    ready_.pop_front();
    threadIdx = indices_[active_];
  }

  void resume_next() {
    take_next();
    Thread& thread = threads_[active_];
    if (thread.fibre == nullptr) {
      thread.fibre = idle_fibre();
    }
    scheduler_.switch_to(thread.fibre->context);
  }

  Fibre* idle_fibre() {
    if (idle_.empty()) {
      idle_.push_back(fibres_.emplace_back(std::make_unique<Fibre>()).get());
    }
    Fibre* fibre = idle_.back();
    idle_.pop_back();
    return fibre;
  }

  /// A fibre's life: run the active thread, then go straight on to the next if that has not started.
  static void serve() {
    Block& block = current();
    Fibre* fibre = block.threads_[block.active_].fibre;
    while (true) {
      try {
        block.kernel_();
      } catch (const std::exception& error) {
        block.fault_ = Status::error(error.what(), ", in thread ", block.active_);
      }
      block.threads_[block.active_].state = State::kEnded;
      if (block.fault_.ok() && !block.ready_.empty() && block.threads_[block.ready_.front()].fibre == nullptr) {
        block.take_next();
        block.threads_[block.active_].fibre = fibre;
      } else {
        block.idle_.push_back(fibre);
        fibre->context.switch_to(block.scheduler_);
      }
    }
  }

  void wait(State state, const char* what, Site site) {
    Thread& thread = threads_[active_];
    thread.state = state;
    thread.waiting_in = what;
    thread.site = site;
    thread.fibre->context.switch_to(scheduler_);
  }

  /// Releases the block's barrier, once no thread can run. All that have not ended must be at the same barrier.
  Status release_barrier() {
    for (const int index : order_) {
      if (threads_[index].state == State::kAtMeeting) {
        return describe_divergence(index);
      }
    }
    for (const int index : order_) {
      Thread& thread = threads_[index];
      if (thread.state == State::kAtBarrier) {
        if (!ready_.empty() && thread.site != threads_[ready_.front()].site) {
          return Status::error("divergent barrier: thread ", index, " is at ", thread.site.text(), " and thread ",
                               ready_.front(), " at ", threads_[ready_.front()].site.text());
        }
        thread.state = State::kReady;
        ready_.push_back(index);
      }
    }
    return {};
  }

  Status describe_divergence(int index) const {
    const Thread& thread = threads_[index];
    int absent = index / kWarpSize * kWarpSize;
    const auto arrived = [&](const Thread& other) {
      return other.state == State::kAtMeeting && other.lanes == thread.lanes && !(other.site != thread.site);
    };
    while ((thread.lanes >> (absent % kWarpSize) & 1) == 0 || arrived(threads_[absent])) {
      ++absent;
    }
    const Thread& other = threads_[absent];
    const std::string where = other.state == State::kEnded
                                  ? "has ended"
                                  : std::string("is in the ") + other.waiting_in + " at " + other.site.text();
    return Status::error("divergent ", thread.waiting_in, " at ", thread.site.text(), ": thread ", index,
                         " waits for thread ", absent, ", which ", where);
  }

  static inline thread_local Block* running = nullptr;

  std::vector<Thread> threads_;
  std::vector<int> order_;
  std::vector<dim3> indices_;
  std::deque<int> ready_;
  int active_ = 0;
  GuardedMemory shared_;
  Callback<> kernel_;
  std::vector<std::unique_ptr<Fibre>> fibres_;
  std::vector<Fibre*> idle_;
  Context scheduler_;
  Status fault_;
};

}  // namespace plugsmith::emulator
