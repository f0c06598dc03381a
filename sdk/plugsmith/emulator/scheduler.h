// What kernels and launches ask of the emulator's scheduler.
//
// Its body, scheduler_body.h, takes longer to compile than most kernels. A project with many files may define
// PLUGSMITH_SEPARATE_SCHEDULER in all of them, and include the body in just one.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "plugsmith/emulator/fault.h"
#include "plugsmith/portability.h"

#ifdef PLUGSMITH_SEPARATE_SCHEDULER
#define PLUGSMITH_SCHEDULER
#else
#define PLUGSMITH_SCHEDULER inline
#endif

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's.
struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

inline thread_local dim3 threadIdx;
inline thread_local dim3 blockIdx;
inline thread_local dim3 blockDim;
inline thread_local dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace plugsmith::emulator {

/// The emulated GPU has few multiprocessors, so that small tests make blocks share work.
constexpr int kMultiprocessors = 6;

/// The most that a block can have: an H100's, unless $PLUGSMITH_SHARED_KB has that of another GPU.
inline int most_shared_bytes() {
  static const char* const given = std::getenv("PLUGSMITH_SHARED_KB");
  return (given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 227) << 10;
}

/// The order of blocks, of warps and of lanes.
enum class Schedule : int32_t { kForward, kReverse };
inline Schedule schedule = Schedule::kForward;

/// A place in a kernel's source.
struct Site {
  const char* file = "";
  int line = 0;

  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
  bool operator!=(const Site& other) const {
    return line != other.line || (file != other.file && std::strcmp(file, other.file) != 0);
  }
  std::string text() const {
    const char* slash = std::strrchr(file, '/');
    return (slash != nullptr ? slash + 1 : file) + (":" + std::to_string(line));
  }
};

/// Refers to a function object, which must outlive it.
template <class... Parameters>
class Callback {
 public:
  template <class Function>
  Callback(const Function& function)
      : function_(&function),
        call_([](const void* self, Parameters... values) { (*static_cast<const Function*>(self))(values...); }) {}

  void operator()(Parameters... values) const { call_(function_, values...); }

 private:
  const void* function_;
  void (*call_)(const void*, Parameters...);
};

/// Runs a whole launch, one block after another. It refuses the configurations that a GPU refuses.
PLUGSMITH_SCHEDULER Status run_grid(dim3 grid, dim3 block, size_t shared_bytes, Callback<> kernel);

// The rest is for the running thread.

PLUGSMITH_SCHEDULER void* shared_memory();
PLUGSMITH_SCHEDULER void barrier(Site site);

/// Notes 16 bytes that reach `target` only when `finish_copies` comes to their group.
PLUGSMITH_SCHEDULER void defer_copy(void* target, const void* bytes);
PLUGSMITH_SCHEDULER void close_copy_group();
PLUGSMITH_SCHEDULER void finish_copies(int latest_groups_to_leave);

PLUGSMITH_SCHEDULER void meet_untyped(const char* what, uint32_t lanes, Site site, void* offer,
                                      Callback<void* const*> combine);

/// Waits until all of `lanes` are at `site`. The last to arrive calls `combine` on their offers, null for the others.
template <class Offer, class Combine>
void meet(const char* what, uint32_t lanes, Site site, Offer& offer, Combine&& combine) {
  meet_untyped(what, lanes, site, &offer, [&](void* const* untyped) {
    std::array<Offer*, kWarpSize> offers;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      offers[lane] = static_cast<Offer*>(untyped[lane]);
    }
    combine(offers);
  });
}

}  // namespace plugsmith::emulator
