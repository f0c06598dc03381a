// Where a fibre, or the scheduler, goes on from.
#pragma once

#include <ucontext.h>

#include "plugsmith/emulator/stack.h"

// swapcontext makes a system call for the signal mask, which is a third of the time of a kernel that shuffles. The
// compiler's own jumps do not, but AddressSanitizer cannot follow them.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && !defined(__CET__)
#define PLUGSMITH_QUICK_JUMPS
#endif

namespace plugsmith::emulator {

class Context {
 public:
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  /// A context that will start in `function`, which never returns.
  Context(const Stack& stack, void (*function)()) {
    getcontext(&state_);
    state_.uc_stack.ss_sp = stack.data();
    state_.uc_stack.ss_size = Stack::kBytes;
    makecontext(&state_, function, 0);
  }

  /// Returns when another context switches to this one.
  [[gnu::noinline]] void switch_to(Context& other) {
#ifdef PLUGSMITH_QUICK_JUMPS
    has_left_ = true;
    if (__builtin_setjmp(jump_) == 0) {
      other.resume();
    }
#else
    swapcontext(&state_, &other.state_);
#endif
  }

 private:
  ucontext_t state_{};

#ifdef PLUGSMITH_QUICK_JUMPS
  [[gnu::noinline]] void resume() {
    if (has_left_) {
      __builtin_longjmp(jump_, 1);
    }
    setcontext(&state_);
  }

  void* jump_[5] = {};
  bool has_left_ = false;
#endif
};

}  // namespace plugsmith::emulator
