#include "pipeline/extract.h"

#include "base/text.h"
#include "model/functions.h"
#include "pipeline/build.h"

namespace plugsmith::pipeline {

NodeTest nodes_that_need_specs(const fs::path& model, const Options& options) {
  std::set<std::pair<std::string, std::string>> operators;
  for (const plan::Diagnosis& diagnosis : scan(model, options).with(plan::Remedy::kNone)) {
    if (diagnosis.suits_spec) {
      operators.emplace(diagnosis.domain, diagnosis.op_type);
    } else {
      note(fmt::format("warning: no spec can help {}: {}", diagnosis.place, diagnosis.advice));
    }
  }
  return [operators](const model::Site& site) {
    return operators.contains({site.node->domain(), site.node->op_type()});
  };
}

std::vector<std::string> extract(const fs::path& model, const std::set<std::string>& named, const NodeTest& wanted,
                                 const std::function<std::string(const spec::Uses&)>& print) {
  model::Model whole = model::load(model);
  plan::Selection{named}.check(whole.proto);
  model::Model flat = model::flat_without_weights(whole);
  const plan::Registry registry = plan::built_in_registry();
  const model::Graph graph(flat, registry.operators);
  std::vector<std::string> specs;
  std::ranges::transform(spec::find_uses(graph, wanted), std::back_inserter(specs), print);
  return specs;
}

}  // namespace plugsmith::pipeline
