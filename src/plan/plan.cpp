#include "plan/plan.h"

#include "base/text.h"
#include "model/functions.h"
#include "model/opsets.h"
#include "model/weights.h"
#include "plan/function_calls.h"
#include "plan/fusions.h"
#include "plan/patterns.h"
#include "plan/precision/hazards.h"
#include "plan/regions.h"
#include "plan/users_nodes.h"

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
    plan_.options.selection.add_callees(model_.proto);
    normalize(model_);
    const bool has_functions = !model_.proto.functions().empty();
    if (has_functions) {
      inline_where_needed();
    } else {
      model::for_each_node(model_.proto.graph().node(), [&](const onnx::NodeProto& /*node*/) { ++plan_.nodes; });
    }
    if (!plan_.options.only_selected) {
      prepare_for_rewrites();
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
    if (!planning.options.only_selected) {
      widen_hazards(planning);
    }
    Examination found = rewrite_all(planning);
    plan_.quantized = count_quantized_layers(planning);
    if (planning.options.precision != onnx::TensorProto::FLOAT) {
      plan_.conversion = convert_precision(planning);
      found = rewrite_all(planning);
    }
    if (keep_blamed_in_float32(planning)) {
      found = rewrite_all(planning);
    }
    for (const Fusion& fuse : registry_.fusions) {
      if (planning.options.optimize && !planning.options.portable && fuse(planning, found)) {
        graph.commit();
        found = examine_graph(planning);
      }
    }
    if (planning.options.uses_tables && !planning.options.only_selected &&
        constrain_precision(planning, found.diagnoses)) {
      found = examine_graph(planning);
    }
    plan_.left_native = has_functions ? plan_.left_native : found.left_native;

    select_fusions(graph, registry_.operators, planning.options, found);
    std::vector<PluginCall> calls;
    const Combinations combinations(graph, registry_.operators, planning.options);
    for (const auto& [site, tuned] : found.operators) {
      calls.push_back(call_of(tuned, graph, site, planning.options));
      combinations.offer(*tuned, *graph.sites()[site].scope, calls.back());
    }
    std::ranges::move(form_regions(graph, planning.options, combinations, found.diagnoses), std::back_inserter(calls));
    add_advice(planning, found.diagnoses);

    const std::vector<Diagnosis> diagnoses = of_users_nodes(before, planning, found.diagnoses);
    plan_.replacements = form_replacements(before, graph, std::move(calls), diagnoses);
    plan_.preparation.record(model_.proto);
    list(diagnoses);
    return std::move(plan_);
  }

 private:
  void inline_functions(const std::set<std::string>& functions) {
    model::inline_functions(model_.proto, plan_.preparation.inlined.emplace_back(functions));
  }

  /// Conversion and blame must see all nodes. If the opset cannot be raised, the rewrites that need it are not made.
  void prepare_for_rewrites() {
    const int opset = opset_for_rewrites(model_.proto, plan_.options);
    const bool is_too_old = opset > model::opset_of(model_.proto.opset_import(), "");
    if (is_too_old || plan_.options.precision != onnx::TensorProto::FLOAT || !plan_.options.blames.empty()) {
      inline_functions(imported_functions(model_.proto, plan_.options));
    }
    try {
      model::raise_opset(model_, registry_.operators, opset);
      plan_.preparation.opset = is_too_old ? opset : 0;
    } catch (const Error& error) {
      note(fmt::format("warning: {}", error.what()));
    }
  }

  /// Gives the examination of what no rewrite takes.
  Examination rewrite_all(Planning& planning) const {
    constexpr int kMostRounds = 1000;  // A model whose types appear one node at a time takes one for each.
    Examination found = examine_graph(planning);
    for (int round = 0; round < kMostRounds && !planning.options.only_selected && rewrite(planning, found.diagnoses);
         ++round) {
      found = examine_graph(planning);
    }
    return found;
  }

  /// Where a rewrite has given up, it knows best why. That also goes for the nodes in a Loop or an If.
  static void add_advice(const Planning& planning, Diagnoses& diagnoses) {
    for (auto& [index, diagnosis] : diagnoses) {
      const model::Site& site = planning.graph.sites()[index];
      auto advice = planning.advice.find(site.id);
      if (advice == planning.advice.end() && site.in_subgraph() && !diagnosis.suits_spec) {
        advice = planning.advice.find(planning.graph.id(site.scope->owner));
      }
      if (advice != planning.advice.end() && diagnosis.remedy == Remedy::kNone) {
        diagnosis.advice = advice->second;
      }
    }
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
    Blames blames(options.blames);
    const Examination found = examine(graph, registry_.operators, options, blames);
    plan_.left_native = found.left_native;
    for (const auto& [site, diagnosis] : found.diagnoses) {
      const std::string* function = model::find_metadata(graph.node(site), model::kFunctionKey);
      if (function != nullptr && diagnosis.remedy != Remedy::kNative) {
        functions.insert(*function);
      }
    }
    for (const auto& [site, hazard] : hazards_in_16_bits(graph, registry_.operators)) {
      if (const std::string* function = model::find_metadata(graph.node(site), model::kFunctionKey)) {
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
  Examination examine_graph(Planning& planning) const {
    const std::set<std::string> functions = imported_functions(model_.proto, planning.options);
    const auto is_call = [&](const auto& entry) {
      return functions.contains(model::function_id(planning.graph.node(entry.first)));
    };
    Examination found = examine(planning.graph, registry_.operators, planning.options, planning.blames);
    std::erase_if(found.diagnoses, is_call);
    std::erase_if(found.operators, is_call);
    return found;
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
  for (const std::string& combination : call.combinations) {
    text += fmt::format("    also {}\n", combination);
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
  std::string text = preparation.opset > 0 ? fmt::format("raise the opset to {}\n", preparation.opset) : "";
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
