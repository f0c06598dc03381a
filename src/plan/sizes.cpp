#include "plan/sizes.h"

#include "model/weights.h"

namespace plugsmith::plan {
namespace {

/// A shape tensor becomes a constant.
void fix_inputs(onnx::GraphProto& graph, const InputShapes& shapes) {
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
}

bool needs_remedy(const std::optional<target::Problem>& problem) {
  return problem && problem->verdict != target::Verdict::kSlow;
}

}  // namespace

const model::Site& SizedJudge::site_at(size_t site, const InputShapes& shapes) {
  if (!graphs_.contains(&shapes)) {
    model::Model& copy = models_.emplace_back(model::Model{graph_.typed_model(), graph_.model().path});
    fix_inputs(*copy.proto.mutable_graph(), shapes);
    graphs_.try_emplace(&shapes, copy, inference_);
  }
  return graphs_.at(&shapes).sites().at(site);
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
