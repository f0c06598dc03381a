// The plugins that the compiler writes for regions.
#pragma once

#include <map>
#include <variant>

#include "compiler/compile.h"
#include "plan/plugin_call.h"

namespace plugsmith::plan {

/// Why a region cannot become a plugin.
struct RegionRefusal {
  std::string reason;
  int node = -1;  ///< The position in the region of the node to blame, if that is known
};

/// Compiles equal regions once.
class RegionCompiler {
 public:
  explicit RegionCompiler(const Options& options) : options_(options) {}

  /// `sites` are the region's members.
  std::variant<PluginCall, RegionRefusal> call_for(const compiler::Region& region, const model::Scope& scope,
                                                   const std::vector<size_t>& sites);

 private:
  class Generated;
  using Outcome = std::variant<std::shared_ptr<Generated>, RegionRefusal>;

  const Outcome& compile(const compiler::Region& region);

  const Options& options_;
  std::map<std::string, Outcome> outcomes_;            ///< By the regions' fingerprints
  std::map<std::string, onnx::FunctionProto> bodies_;  ///< The portable ones, by the plugins' names
};

}  // namespace plugsmith::plan
