#include "plan/sizes.h"

#include "model/weights.h"

namespace plugsmith::plan {
namespace {

/// A shape tensor becomes a constant.
model::Model with_fixed_inputs(model::Model model, const InputShapes& shapes) {
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  for (onnx::ValueInfoProto& input : *graph.mutable_input()) {
    const auto given = shapes.find(input.name());
    const model::Type type(&input.type());
    if (given == shapes.end()) {
      continue;
    }
    if (type.has_dynamic_extent() || !type.rank()) {
      *input.mutable_type() = model::tensor_type(type.element(), given->second);
    } else if (*type.rank() <= 1 && type.extents() != given->second &&
               model::volume(type.extents()) == std::ssize(given->second) && !model::is_float(type.element())) {
      *graph.add_initializer() =
          model::tensor_of(model::integer_array(type.extents(), given->second, type.element()), input.name());
    }
  }
  return model;
}

/// For a model with dynamic inputs. Their extents are multiples of any usual window, but for `extra`.
InputShapes trial_shapes(const onnx::GraphProto& graph, int64_t extra) {
  InputShapes shapes;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const model::Type type(&input.type());
    model::Extents extents = type.extents();
    for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
      extents[axis] = extents[axis] >= 0 ? extents[axis] : axis < 2 ? 2 + extra : 192 * axis - extra;
    }
    if (type.has_dynamic_extent()) {
      shapes[input.name()] = extents;
    }
  }
  return shapes;
}

bool needs_remedy(const std::optional<target::Problem>& problem) {
  return problem && problem->verdict != target::Verdict::kSlow;
}

}  // namespace

SizedGraph::SizedGraph(const model::Graph& original, const model::Inference& inference, const InputShapes& shapes)
    : model(with_fixed_inputs({original.typed_model(), original.model().path}, shapes)), graph(model, inference) {}

bool TrialGraphs::all_of(const model::Type& type, const std::function<bool(const model::Graph&)>& test) {
  if (!type.has_dynamic_extent()) {
    return test(graph_);
  }
  while (copies_.size() < 2) {
    copies_.emplace_back(graph_, inference_, trial_shapes(graph_.typed_model().graph(), std::ssize(copies_)));
  }
  return std::ranges::all_of(copies_, test, &SizedGraph::graph);
}

const model::Site& SizedJudge::site_at(size_t site, const InputShapes& shapes) {
  return graphs_.try_emplace(&shapes, graph_, inference_, shapes).first->second.graph.sites().at(site);
}

std::optional<target::Problem> SizedJudge::operator()(size_t site) {
  const model::Site& own = graph_.sites()[site];
  std::optional<target::Problem> problem = target::judge(own, options_.target);
  if (!model::is_standard(*own.node, "If NonMaxSuppression Scatter ScatterElements TopK")) {
    return problem;
  }
  // From 8.6 on, only its size stands against a TopK whose K is computed.
  if (own.node->op_type() == "TopK" && !options_.largest_shapes.empty() && !options_.target.lacks({8, 6}) &&
      !own.input(1).varies && own.input(1).is_static) {
    if (const model::Site& largest = site_at(site, options_.largest_shapes); largest.known(1)) {
      problem = target::judge(largest, options_.target);
    }
  }
  for (const InputShapes& shapes : options_.likely_shapes) {
    if (!needs_remedy(problem)) {
      auto sized = target::judge(site_at(site, shapes), options_.target);
      problem = needs_remedy(sized) ? std::move(sized) : std::move(problem);
    }
  }
  return problem;
}

}  // namespace plugsmith::plan
