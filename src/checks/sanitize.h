// Replays saved cases under compute-sanitizer, or under AddressSanitizer and UndefinedBehaviorSanitizer.
#pragma once

#include "base/files.h"
#include "checks/result.h"

namespace plugsmith::checks {

/// Adds what it finds in the result's saved cases. `library`, if there is one, is loaded in the place of theirs.
void sanitize(Result& result, const fs::path& library);

/// The runtime that must be loaded before a library that was compiled with AddressSanitizer; empty if there is none.
std::string address_sanitizer_runtime();

}  // namespace plugsmith::checks
