// Finds the nodes that make an engine's outputs wrong.
//
// Marking every tensor as an output would break the fusions that may be at fault, and show many harmless differences.
// So TensorRT computes only a part of the model, plugsmith computes the rest, and the final outputs are judged as the
// whole engine's were. One bisection finds where the part must end, and a second where it must begin.
#pragma once

#include "checks/whole_model/hybrid.h"

namespace plugsmith::checks {

struct WrongLayers {
  enum class Kind {
    kLayer,      ///< One node is wrong by itself.
    kFusion,     ///< Several are wrong together, but not without the first or without the last.
    kPrecision,  ///< They are right in float32.
    kRange,      ///< The same, because values exceed float16. It then has all nodes that make or read such values.
  };

  Kind kind = Kind::kLayer;
  std::vector<size_t> sites = {};  ///< In order. Empty if none was found.
  std::string evidence = {};       ///< How the outputs differ, or why none was found
  int builds = 0;
};

/// `graph` is that of the subject's model, beside whose file the parts are written. `reproducer` is an empty folder,
/// which gets the smallest model that shows a fault of TensorRT's. The search ends without a result at the deadline.
WrongLayers find_wrong_layers(const WholeModel& whole, const model::Graph& graph, runtime::TensorRt& tensorrt,
                              const EngineSettings& engine, const runtime::Profile& profile, const Settings& settings,
                              const fs::path& reproducer, Deadline deadline);

}  // namespace plugsmith::checks
