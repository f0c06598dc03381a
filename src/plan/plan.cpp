#include "plan/plan.h"

#include <set>

#include "model/declarations.h"
#include "model/functions.h"
#include "model/renaming.h"
#include "model/weights.h"
#include "plan/calls.h"
#include "plan/legacy.h"
#include "plan/patterns.h"
#include "plan/rewrites.h"
#include "plan/sparse.h"

namespace plugsmith::plan {
namespace {

std::unique_ptr<model::Analysis> analyse(onnx::ModelProto model) {
  return std::make_unique<model::Analysis>(std::move(model), compiler::infer_known);
}

/// TensorRT inlines each local function, except one that a plugin stands for.
std::set<std::string> imported_functions(const onnx::ModelProto& model, const Selection& selection) {
  std::set<std::string> ids;
  for (const auto& function : model.functions()) {
    if (std::ranges::none_of(selection.served, [&](const auto& key) { return key.name == function.name(); })) {
      ids.insert(model::function_id(function));
    }
  }
  return ids;
}

/// Choosing a call chooses every node of its function, and of the functions that that calls.
void choose_callees(const onnx::ModelProto& model, Selection& selection) {
  std::set<std::string> called;
  const auto note_call = [&](const onnx::NodeProto& node) {
    if (selection.chooses(node)) {
      called.insert(model::function_id(node));
    }
  };
  model::for_each_node(model.graph().node(), note_call);
  for (size_t known = SIZE_MAX; known != called.size() + selection.functions.size();) {
    known = called.size() + selection.functions.size();
    for (const auto& function : model.functions()) {
      const bool is_called = called.contains(model::function_id(function));
      model::for_each_node(function.node(), [&](const onnx::NodeProto& node) {
        is_called ? void(called.insert(model::function_id(node))) : note_call(node);
      });
      if (is_called) {
        selection.functions.insert(model::function_id(function));
      }
    }
  }
}

/// Counts the survey's nodes on a copy with all functions inlined, and inlines those of the model that hold a node to
/// replace, or all if TensorRT would misread a call. Gives the patterns, unless there are some to replace: those must
/// be found again, in the model itself.
std::optional<PassResult> inline_where_needed(model::Model& model, const Selection& selection, Survey& survey) {
  onnx::ModelProto flat = model::without_weights(model);
  model::inline_functions(flat, imported_functions(flat, selection));
  const auto analysis = analyse(std::move(flat));
  survey.nodes = analysis->sites().size();

  std::set<std::string> functions;
  PassResult patterns = find_patterns(*analysis, selection, functions);
  const bool replaces_patterns = selection.optimize && !patterns.needs.empty();
  if (!replaces_patterns) {
    functions.clear();
  }
  for (const auto& [site, need] : find_needs(*analysis, selection, survey.left_native)) {
    const std::string* function = model::find_metadata(*analysis->sites()[site].node, model::kFunctionKey);
    if (function != nullptr && need.remedy != Remedy::kNative) {
      functions.insert(*function);
    }
  }
  model::inline_functions(model.proto, functions);

  const std::set<std::string> others = imported_functions(model.proto, selection);
  survey.needs = find_misread_calls(model.proto, others, selection.target);
  if (!survey.needs.empty() || selection.target.is_legacy()) {
    model::inline_functions(model.proto, others);
  }
  return replaces_patterns ? std::nullopt : std::optional(std::move(patterns));
}

/// ONNX lets a caller override an initializer that is also listed as an input. TensorRT takes it for a constant, and so
/// do the plugins. Before IR version 4 all are listed, and none can be overridden.
void unlist_initializers(onnx::ModelProto& model) {
  if (model.ir_version() < 4) {
    return;
  }
  std::set<std::string> names;
  for (const onnx::TensorProto& initializer : model.graph().initializer()) {
    names.insert(initializer.name());
  }
  auto& inputs = *model.mutable_graph()->mutable_input();
  const auto is_constant = [&](const onnx::ValueInfoProto& input) { return names.contains(input.name()); };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_constant), inputs.end());
}

Replacement replacement_at(const model::Analysis& analysis, size_t index, Need need) {
  const model::Site& site = analysis.sites()[index];
  Replacement replacement{std::move(need), index, site.in_subgraph(), {}, {}};
  for (const model::Type& input : site.input_types()) {
    replacement.inputs.push_back(input.proto());
  }
  for (int output = 0; output < site.node->output_size(); ++output) {
    replacement.outputs.push_back(model::without_invented_symbols(site.output(output).type.proto()));
  }
  return replacement;
}

}  // namespace

Plan make_plan(model::Model& model, const Selection& given) {
  check_selection(model.proto, given);
  model::read_sparse_constants(model);
  model::make_names_unique(*model.proto.mutable_graph());
  unlist_initializers(model.proto);
  Selection selection = given;
  choose_callees(model.proto, selection);
  Plan plan;
  const bool has_functions = !model.proto.functions().empty();
  std::optional<PassResult> known_patterns;
  if (has_functions) {
    known_patterns = inline_where_needed(model, selection, plan.survey);
  } else {
    model::for_each_node(model.proto.graph().node(), [&](const onnx::NodeProto& /*node*/) { ++plan.survey.nodes; });
  }
  const std::set<std::string> functions = imported_functions(model.proto, selection);

  const PassResult sparse = rewrite_sparse(model, selection);
  const PassResult patterns = known_patterns ? std::move(*known_patterns) : rewrite_patterns(model, selection);
  auto added = sparse.added;
  added.insert(patterns.added.begin(), patterns.added.end());
  std::map<std::string, size_t> order;  // Of the nodes as the user has them
  plan.survey.needs.insert(plan.survey.needs.end(), sparse.needs.begin(), sparse.needs.end());
  for (const Need& need : plan.survey.needs) {
    order.try_emplace(need.place, order.size());
  }

  std::unique_ptr<model::Analysis> analysis;
  Needs needs;
  bool is_counted = has_functions;
  do {
    analysis = analyse(model::without_weights(model));
    size_t left_native = 0;
    needs = find_needs(*analysis, selection, left_native);
    add_legacy_needs(*analysis, selection, needs);
    std::erase_if(needs, [&](const auto& entry) {
      return functions.contains(model::function_id(*analysis->sites()[entry.first].node));
    });
    std::ranges::for_each(needs, [&](const auto& entry) { order.try_emplace(entry.second.place, order.size()); });
    if (!std::exchange(is_counted, true)) {
      plan.survey.left_native = left_native;
    }
  } while (!selection.tpat_names && rewrite(model.proto, *analysis, needs, plan.survey.needs));
  model::correct_declarations(model.proto, *analysis);

  plan.fusions = form_regions(*analysis, selection, needs);
  for (auto& [site, need] : needs) {
    if (need.remedy == Remedy::kTuned && selection.tpat_names && !need.is_chosen) {
      need.remedy = Remedy::kNone;
    }
    const auto from_pass = need.remedy == Remedy::kTuned ? added.find(need.name) : added.end();
    if (need.remedy == Remedy::kTuned) {
      plan.replacements.push_back(replacement_at(*analysis, site, need));
    }
    order.try_emplace(need.place, order.size());
    if (from_pass != added.end()) {
      plan.replacements.back().stands_for = from_pass->second;
    } else {
      plan.survey.needs.push_back(need);
    }
  }
  for (const Need& need : patterns.needs) {
    if (order.try_emplace(need.place, order.size()).second || selection.optimize) {
      plan.survey.needs.push_back(need);
    }
  }
  std::ranges::stable_sort(plan.survey.needs, {}, [&](const Need& need) { return order.at(need.place); });
  return plan;
}

std::vector<Need> Plan::with(Remedy remedy) const {
  std::vector<Need> needs;
  std::ranges::copy_if(survey.needs, std::back_inserter(needs),
                       [&](const Need& need) { return need.remedy == remedy; });
  return needs;
}

}  // namespace plugsmith::plan
