// How the emulator stops a kernel that does what a GPU would punish, or silently get wrong.
#pragma once

#include <stdexcept>

#include "plugsmith/status.h"

namespace plugsmith::emulator {

/// Ends the launch, which then returns this message with the block and thread. In gdb, `catch throw` stops here.
template <class... Parts>
[[noreturn]] void fault(const Parts&... parts) {
  throw std::runtime_error(Status::error(parts...).message());
}

}  // namespace plugsmith::emulator
