// Runs code in a child process, because plugin libraries and GPU drivers may crash, or never let go of what they hold.
#pragma once

#include <functional>
#include <string_view>

#include "base/json.h"

namespace plugsmith {

using Send = std::function<void(const Json&)>;

/// Calls `work` in a forked child, and `receive` here for everything that it sends. An Error or Fault in the child is
/// thrown again here. If the child dies, that is a Fault of kind "crash" which quotes its last `set_activity`; if it
/// overstays that, it is killed, and the kind is "hang".
void isolate(const std::function<void(const Send&)>& work, const Send& receive);

/// The same for work that has one result.
Json isolate(const std::function<Json()>& work);

/// Says what an isolated child is doing, to follow the word "in": "enqueue". It has so many seconds, or for ever.
void set_activity(std::string_view activity, double seconds = 0);

/// Says why the child is about to die. A signal's handler may call it.
void set_diagnosis(std::string_view kind, std::string_view reason);

}  // namespace plugsmith
