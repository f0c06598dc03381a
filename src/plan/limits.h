// What a release does not allow at a plugin's boundary, and the rewirer cannot make up for.
#pragma once

#include "compiler/compile.h"
#include "model/analysis.h"
#include "model/tuned.h"
#include "target/release.h"

namespace plugsmith::plan {

constexpr const char* kNoPluginsInLoops =
    "TensorRT builds no plugin inside a Loop or a Scan before 10.0; unroll the loop, or use --trt 10.0 or later";

// Each gives the reason and the remedy, or nothing.
std::string beyond_limits(const model::Site& site, const model::Tuned& tuned, const target::Target& target);
std::string beyond_limits(const compiler::Region& region, const compiler::Compiled& compiled,
                          const target::Target& target);

constexpr const char* kNarrowedToInt32 =
    "TensorRT 8 has no int64, so those tensors cross as int32; larger values are lost";

/// What the user should know of tensors that cross in a smaller type than their own, if any do.
std::string narrowing_caveat(const std::vector<model::Type>& types, const target::Target& target);

}  // namespace plugsmith::plan
