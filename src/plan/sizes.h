// The verdicts that depend on extents which the model leaves open, and the user's inputs or shape flags settle.
#pragma once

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
