// The plugins that the compiler writes for regions.
#pragma once

#include <map>
#include <variant>

#include "compiler/compile.h"
#include "plan/combinations.h"

namespace plugsmith::plan {

/// Why a region cannot become a plugin.
struct RegionRefusal {
  std::string reason;
  int node = -1;  ///< The position in the region of the node to blame, if that is known
};

/// Compiles equal regions once.
class RegionCompiler {
 public:
  RegionCompiler(const Options& options, const Combinations& combinations)
      : options_(options), combinations_(combinations) {}

  /// `sites` are the region's members.
  std::variant<PluginCall, RegionRefusal> call_for(const compiler::Region& region, const model::Scope& scope,
                                                   const std::vector<size_t>& sites);

 private:
  class Generated;
  using Outcome = std::variant<std::shared_ptr<Generated>, RegionRefusal>;

  /// What all regions with one plugin have in common. They may differ in their extents, and so in their stages.
  struct Shared {
    compiler::Compiled emitted;
    std::map<std::string, compiler::Compiled> alternatives = {};  ///< By their combinations
  };

  const Outcome& compile(const compiler::Region& region);
  void offer_alternatives(const compiler::Region& region, const model::Scope& scope, Generated& generated,
                          PluginCall& call) const;

  const Options& options_;
  const Combinations& combinations_;
  std::map<std::string, std::shared_ptr<Shared>> shared_;  ///< By the plugins' names
  std::map<std::string, Outcome> outcomes_;                ///< By the regions' fingerprints
  std::map<std::string, onnx::FunctionProto> bodies_;      ///< The portable ones, by the plugins' names
};

}  // namespace plugsmith::plan
