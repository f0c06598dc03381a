// What a region computes, apart from its names.
#pragma once

#include <functional>

#include "compiler/region.h"

namespace plugsmith::compiler {

/// What the region computes, in a text that no later release may change: plugins' names, and so engines, depend on it.
/// `extent` describes a declared extent of an input.
std::string meaning_of(const Region& region, const std::function<std::string(int64_t)>& extent);

}  // namespace plugsmith::compiler
