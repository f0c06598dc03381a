// The probes that need no oracle. Each throws a Flaw, or logs those that need not stop the others.
#pragma once

#include "checks/probes/trial.h"

namespace plugsmith::checks {

/// The kind that is suspected while a plugin runs without a context. It may need one, so its death proves nothing.
constexpr const char* kInconclusive = "inconclusive";

// attributes.cpp
void probe_attributes(const runtime::Creator& creator, const onnx::NodeProto& node, Log& log);

// probes.cpp
void probe_clone(const Trial& trial);

/// Gives the outputs under the default Conditions, which the others take as `usual`.
Outputs probe_serialization(const Trial& trial);
void probe_memory(const Trial& trial, const Outputs& usual);
void probe_capture(const Trial& trial, const Outputs& usual);

// reshaping.cpp
void probe_contexts(const Trial& trial, const Outputs& usual);
void probe_empty(const Trial& trial, const Outputs& usual);

/// Runs each optional signature that the node offers. A layout must not change the values, and float16 only round them.
void probe_combinations(const Trial& trial);

}  // namespace plugsmith::checks
