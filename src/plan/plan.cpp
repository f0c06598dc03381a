#include "plan/plan.h"

#include "base/text.h"
#include "model/functions.h"
#include "model/weights.h"
#include "plan/function_calls.h"
#include "plan/patterns.h"
#include "plan/regions.h"
#include "plan/rewrites.h"

namespace plugsmith::plan {
namespace {

/// TensorRT inlines each local function, except one that a plugin stands for.
std::set<std::string> imported_functions(const onnx::ModelProto& model, const Options& options) {
  std::set<std::string> ids;
  for (const auto& function : model.functions()) {
    if (std::ranges::none_of(options.served, [&](const auto& key) { return key.name == function.name(); })) {
      ids.insert(model::function_id(function));
    }
  }
  return ids;
}

class Planner {
 public:
  Planner(model::Model model, const Registry& registry, const Options& options)
      : model_(std::move(model)), registry_(registry), plan_{options} {}

  Plan plan() && {
    plan_.options.selection.check(model_.proto);
    plan_.options.selection.add_callees(model_.proto);
    normalize(model_);
    const bool has_functions = !model_.proto.functions().empty();
    if (has_functions) {
      inline_where_needed();
    }

    model::Graph graph(model_, registry_.operators);
    const Inventory before(graph);
    Planning planning{graph, registry_.operators, plan_.options};
    for (const Pass& pass : registry_.passes) {
      pass.run(planning);
    }
    if (!has_seen_patterns_) {
      look_for_patterns(planning);
    }
    Examination found = examine_graph(planning);
    if (!has_functions) {
      plan_.nodes = before.nodes.size();
      plan_.left_native = found.left_native;
    }
    while (!planning.options.only_selected && rewrite(graph, found.diagnoses, planning.diagnoses)) {
      found = examine_graph(planning);
    }

    std::vector<PluginCall> calls;
    for (const auto& [site, tuned] : found.operators) {
      calls.push_back(call_of(tuned, graph, site, planning.options));
    }
    std::ranges::move(form_regions(graph, planning.options, found.diagnoses), std::back_inserter(calls));

    const std::vector<Diagnosis> diagnoses = of_users_nodes(planning, found.diagnoses);
    plan_.replacements = form_replacements(before, graph, std::move(calls), diagnoses);
    plan_.preparation.record(model_.proto);
    list(diagnoses);
    return std::move(plan_);
  }

 private:
  void inline_functions(const std::set<std::string>& functions) {
    model::inline_functions(model_.proto, plan_.preparation.inlined.emplace_back(functions));
  }

  /// Examines a copy in which all functions are inlined. It then inlines those that hold a node to replace, or all if
  /// TensorRT would misread a call.
  void inline_where_needed() {
    const Options& options = plan_.options;
    model::Model flat{model::without_weights(model_), model_.path};
    model::inline_functions(flat.proto, imported_functions(flat.proto, options));
    model::Graph graph(flat, registry_.operators);
    plan_.nodes = graph.size();

    std::set<std::string> functions;
    std::vector<Match> matches = find_matches(graph, registry_.patterns, options);
    if (!options.optimize || matches.empty()) {
      slow_patterns_ = diagnose_matches(graph, std::exchange(matches, {}), options);
      has_seen_patterns_ = true;
    }
    for (Match& match : matches) {
      functions.merge(match.functions);
    }
    const Examination found = examine(graph, registry_.operators, options);
    plan_.left_native = found.left_native;
    for (const auto& [site, diagnosis] : found.diagnoses) {
      const std::string* function = model::find_metadata(graph.node(site), model::kFunctionKey);
      if (function != nullptr && diagnosis.remedy != Remedy::kNative) {
        functions.insert(*function);
      }
    }
    inline_functions(functions);

    const std::set<std::string> others = imported_functions(model_.proto, options);
    plan_.diagnoses = find_misread_calls(model_.proto, others, options.target);
    if (!plan_.diagnoses.empty() || options.target.lacks({10, 0})) {
      inline_functions(others);
    }
  }

  void look_for_patterns(Planning& planning) {
    const std::vector<Match> matches = find_matches(planning.graph, registry_.patterns, planning.options);
    std::ranges::move(diagnose_matches(planning.graph, matches, planning.options),
                      std::back_inserter(planning.options.optimize ? planning.diagnoses : slow_patterns_));
    if (planning.options.optimize && !matches.empty()) {
      replace_matches(planning.graph, matches);
    }
  }

  /// A call that is left is TensorRT's to inline.
  Examination examine_graph(const Planning& planning) const {
    const std::set<std::string> functions = imported_functions(model_.proto, planning.options);
    const auto is_call = [&](const auto& entry) {
      return functions.contains(model::function_id(planning.graph.node(entry.first)));
    };
    Examination found = examine(planning.graph, registry_.operators, planning.options);
    std::erase_if(found.diagnoses, is_call);
    std::erase_if(found.operators, is_call);
    return found;
  }

  /// The diagnoses of the earlier steps and the last ones, each with the identity of the user's node. Where a pass has
  /// given that to plugins, the nodes that it added are only mentioned if they are unresolved.
  static std::vector<Diagnosis> of_users_nodes(const Planning& planning, const Diagnoses& last) {
    const model::Graph& graph = planning.graph;
    std::vector<Diagnosis> all = planning.diagnoses;
    for (const auto& [site, diagnosis] : last) {
      all.push_back(diagnosis);
    }
    std::vector<Diagnosis> kept;
    std::unordered_map<model::NodeId, size_t> given_to_plugins;
    for (Diagnosis& diagnosis : all) {
      const bool is_added = graph.is_added(diagnosis.node);
      diagnosis.node = graph.origins(diagnosis.node).back();
      const auto owner = given_to_plugins.find(diagnosis.node);
      const bool is_covered = diagnosis.domain == model::kPluginDomain || owner != given_to_plugins.end();
      if (!is_added || !is_covered || diagnosis.remedy == Remedy::kNone) {
        if (!is_added && diagnosis.remedy == Remedy::kSpec) {
          given_to_plugins[diagnosis.node] = kept.size();
        }
        kept.push_back(std::move(diagnosis));
      } else if (owner != given_to_plugins.end() && kept[owner->second].plugin.empty()) {
        kept[owner->second].plugin = diagnosis.plugin;
      }
    }
    std::ranges::stable_sort(kept, {}, &Diagnosis::node);
    return kept;
  }

  /// They follow those of misread calls. A pattern that stays is mentioned at the nodes that have no diagnosis yet.
  void list(const std::vector<Diagnosis>& diagnoses) {
    std::set<std::string> places;
    for (const Diagnosis& diagnosis : diagnoses) {
      plan_.diagnoses.push_back(diagnosis);
      places.insert(diagnosis.place);
    }
    for (const Diagnosis& diagnosis : slow_patterns_) {
      if (places.insert(diagnosis.place).second) {
        plan_.diagnoses.push_back(diagnosis);
      }
    }
  }

  model::Model model_;  ///< The copy that the steps edit
  const Registry& registry_;
  Plan plan_;
  std::vector<Diagnosis> slow_patterns_;
  bool has_seen_patterns_ = false;
};

void dump_call(const PluginCall& call, std::string& text) {
  const op::PluginType type = call.implementation->plugin();
  text += fmt::format("  plugin {} ({}) for {}\n", escape(type.name), name_of(type.kind), quote_all(call.labels));
  for (const op::Port& port : call.boundary.inputs) {
    text += fmt::format("    in  {}\n", op::text_of(port));
  }
  for (const op::Port& port : call.boundary.outputs) {
    text += fmt::format("    out {}\n", op::text_of(port));
  }
}

}  // namespace

Plan make_plan(const model::Model& model, const Registry& registry, const Options& options) {
  return Planner(model, registry, options).plan();
}

std::vector<Diagnosis> Plan::with(Remedy remedy) const {
  std::vector<Diagnosis> found;
  std::ranges::copy_if(diagnoses, std::back_inserter(found),
                       [&](const Diagnosis& one) { return one.remedy == remedy; });
  return found;
}

std::string Plan::dump() const {
  std::string text;
  for (const std::set<std::string>& functions : preparation.inlined) {
    for (const std::string& function : functions) {
      text += fmt::format("inline {}\n", quote(function));
    }
  }
  for (const Replacement& replacement : replacements) {
    text += fmt::format("replace {} ({})\n", quote_all(replacement.labels),
                        replacement.reason ? target::name_of(*replacement.reason) : "selected");
    for (const Patch::Weight& weight : replacement.patch.weights) {
      text += fmt::format("  weight {}\n", quote(weight.proto.name()));
    }
    for (const Patch::Node& node : replacement.patch.nodes) {
      const onnx::NodeProto& proto = node.proto;
      text += escape(fmt::format("  node {} = {}({})", fmt::join(proto.output(), ", "), proto.op_type(),
                                 fmt::join(proto.input(), ", "))) +
              "\n";
    }
    for (const PluginCall& call : replacement.calls) {
      dump_call(call, text);
    }
  }
  return text;
}

}  // namespace plugsmith::plan
