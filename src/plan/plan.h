// Decides what TensorRT can keep, and what stands in for the rest. docs/architecture.md follows the steps.
#pragma once

#include "plan/precision/conversion.h"
#include "plan/preparation.h"
#include "plan/registry.h"
#include "plan/replacement.h"
#include "plan/rewrites/rewrites.h"

namespace plugsmith::plan {

struct Plan {
  Options options;
  Preparation preparation = {};
  std::vector<Replacement> replacements = {};  ///< `apply` takes any subset of them.
  std::vector<Diagnosis> diagnoses = {};       ///< In the order of the user's nodes
  size_t nodes = 0;                            ///< How many the model has, with all functions inlined
  size_t left_native = 0;                      ///< How many of those have a tuned operator, but do not need it
  QuantizedLayers quantized = {};
  Conversion conversion = {};

  std::vector<Diagnosis> with(Remedy remedy) const;

  /// Each replacement with its nodes, its edits, and its plugins' ports.
  std::string dump() const;
};

/// Looks at every node, in subgraphs and functions too.
Plan make_plan(const model::Model& model, const Registry& registry, const Options& options);

}  // namespace plugsmith::plan
