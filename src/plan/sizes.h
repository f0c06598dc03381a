// Looks at a model at definite sizes, where a verdict or a rewrite depends on extents that it leaves open.
#pragma once

#include <list>

#include "model/graph.h"
#include "plan/options.h"
#include "target/verdict.h"

namespace plugsmith::plan {

/// A copy of the graph, without large weights, whose inputs have those shapes. Its sites are the same.
struct SizedGraph {
  SizedGraph(const model::Graph& original, const model::Inference& inference, const InputShapes& shapes);

  model::Model model;
  model::Graph graph;
};

/// For tests that need fixed extents. They hold until the graph is committed.
class TrialGraphs {
 public:
  TrialGraphs(const model::Graph& graph, const model::Inference& inference) : graph_(graph), inference_(inference) {}

  /// Tests the graph itself if the type has fixed extents, and else two copies of it at different sizes.
  bool all_of(const model::Type& type, const std::function<bool(const model::Graph&)>& test);

 private:
  const model::Graph& graph_;
  const model::Inference& inference_;
  std::list<SizedGraph> copies_;
};

/// target::judge, which for such a node also looks at copies of the graph whose inputs have those shapes.
class SizedJudge {
 public:
  /// All three must outlive it.
  SizedJudge(const model::Graph& graph, const model::Inference& inference, const Options& options)
      : graph_(graph), inference_(inference), options_(options) {}

  std::optional<target::Problem> operator()(size_t site);

 private:
  const model::Site& site_at(size_t site, const InputShapes& shapes);

  const model::Graph& graph_;
  const model::Inference& inference_;
  const Options& options_;
  std::map<const InputShapes*, SizedGraph> graphs_;
};

}  // namespace plugsmith::plan
