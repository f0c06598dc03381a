#include "plan/plan.h"

#include <set>

#include "base/text.h"
#include "model/analysis.h"
#include "model/functions.h"
#include "model/inference.h"
#include "model/weights.h"

namespace plugsmith::plan {
namespace {

template <class T>
bool contains(const std::vector<T>& values, const T& value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

/// A built-in name goes to the parser's own importer, unless the node names a namespace and the release honours that.
bool is_served(const onnx::NodeProto& node, const Selection& selection) {
  if (selection.served.empty() ||
      (target::is_built_in(node.op_type()) &&
       (selection.target.lacks({10, 16}) || model::find_attribute(node, "plugin_namespace") == nullptr))) {
    return false;
  }
  const std::vector<model::PluginKey> keys = model::plugin_keys(node);
  return contains(selection.served, keys[0]) ||
         (!selection.target.lacks({10, 10}) && contains(selection.served, keys[1]));
}

std::string advise(const onnx::NodeProto& node, const Need& need, const Selection& selection) {
  if (!need.problem) {
    return "plugsmith has no kernel for it; leave it out of -t and -n, since TensorRT imports it";
  }
  if (need.problem->fixed_in < target::kNever) {
    return fmt::format(
        "plugsmith has no kernel for it; use TensorRT {0} or later (--trt {0}), or export it another way",
        need.problem->fixed_in.text());
  }
  if (target::is_built_in(node.op_type())) {
    return "plugsmith has no kernel for it; change the model so that it exports without this form";
  }
  const model::PluginKey sought = model::plugin_keys(node)[0];
  for (const model::PluginKey& offered : selection.served) {
    if (offered.name == sought.name) {
      return fmt::format(
          "TensorRT seeks version {} in namespace {}, but --plugins offers version {} in namespace {}; set the "
          "node's plugin_version and plugin_namespace",
          quote(sought.version), quote(sought.name_space), quote(offered.version), quote(offered.name_space));
    }
  }
  return "plugsmith has no kernel for it; pass a library that has one with --plugins, or export it as standard "
         "operators";
}

/// Sets `has_tuned` whether or not the node needs it.
std::optional<Need> consider(const model::Site& site, const Selection& selection, bool& has_tuned) {
  const onnx::NodeProto& node = *site.node;
  if (is_served(node, selection)) {
    return std::nullopt;
  }
  Need need;
  need.tuned = model::match_tuned(node);
  need.problem = target::judge(site, selection.target);
  if (need.tuned != nullptr) {
    const std::vector<model::Type> inputs = site.input_types();
    need.advice = need.tuned->adapt(inputs).value_or(need.tuned->reject_types(inputs).value_or(""));
    if (!need.advice.empty()) {
      need.tuned = nullptr;
    } else {
      try {
        need.tuned->infer(inputs);
      } catch (const Error& error) {
        throw model::error_at(node, "{}", error.what());
      }
    }
  }
  has_tuned = need.tuned != nullptr;
  need.name = model::label_of(node);
  if (!need.problem && !(selection.optimize && has_tuned) && !contains(selection.op_types, node.op_type()) &&
      !contains(selection.node_names, need.name)) {
    return std::nullopt;
  }
  need.op_type = node.op_type();
  need.domain = node.domain();
  need.place = model::place_of(node);
  if (!has_tuned && need.advice.empty()) {
    need.advice = advise(node, need, selection);
  }
  return need;
}

void check_selected(const std::string& flag, const std::vector<std::string>& wanted,
                    const std::set<std::string>& present) {
  for (const std::string& name : wanted) {
    if (!present.contains(name)) {
      std::vector<std::string> similar;
      std::copy_if(present.begin(), present.end(), std::back_inserter(similar), [&](const std::string& other) {
        return lower_case(other).find(lower_case(name)) != std::string::npos;
      });
      throw Error("{}: the model has no node with {}; {} {}", flag, quote(name),
                  similar.empty() ? "it has" : "did you mean",
                  quote_all(similar.empty() ? std::vector(present.begin(), present.end()) : similar));
    }
  }
}

void check_selection(const model::Analysis& analysis, const Selection& selection) {
  std::set<std::string> op_types;
  std::set<std::string> names;
  for (const model::Site& site : analysis.sites()) {
    op_types.insert(site.node->op_type());
    if (!selection.node_names.empty()) {
      names.insert(model::label_of(*site.node));
    }
  }
  check_selected("-t", selection.op_types, op_types);
  check_selected("-n", selection.node_names, names);
}

/// TensorRT inlines each local function, except one that a plugin stands for.
onnx::ModelProto flattened(model::Model& model, const Selection& selection) {
  onnx::ModelProto flat = model::without_weights(model);
  std::set<std::string> ids;
  for (const auto& function : flat.functions()) {
    if (std::none_of(selection.served.begin(), selection.served.end(),
                     [&](const auto& key) { return key.name == function.name(); })) {
      ids.insert(model::function_id(function));
    }
  }
  model::inline_functions(flat, ids);
  return flat;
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

/// Also gives the functions that hold a node to replace.
Plan plan_sites(const model::Analysis& analysis, const Selection& selection, std::set<std::string>& functions) {
  Plan plan;
  plan.survey.nodes = analysis.sites().size();
  std::vector<std::string> errors;
  for (size_t index = 0; index < analysis.sites().size(); ++index) {
    const model::Site& site = analysis.sites()[index];
    try {
      bool has_tuned = false;
      const std::optional<Need> need = consider(site, selection, has_tuned);
      if (!need) {
        plan.survey.left_native += has_tuned ? 1 : 0;
        continue;
      }
      plan.survey.needs.push_back(*need);
      if (has_tuned) {
        plan.replacements.push_back(replacement_at(analysis, index, *need));
        if (const std::string* function = model::find_metadata(*site.node, model::kFunctionKey)) {
          functions.insert(*function);
        }
      }
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!errors.empty()) {
    throw Error("{}", fmt::join(errors, "\n"));
  }
  return plan;
}

Plan plan_flat(model::Model& model, const Selection& selection, std::set<std::string>& functions) {
  const model::Analysis analysis(flattened(model, selection));
  check_selection(analysis, selection);
  return plan_sites(analysis, selection, functions);
}

}  // namespace

Survey survey(model::Model& model, const Selection& selection) {
  std::set<std::string> functions;
  return plan_flat(model, selection, functions).survey;
}

Plan make_plan(model::Model& model, const Selection& selection) {
  std::set<std::string> functions;
  Plan plan = plan_flat(model, selection, functions);
  if (!model.proto.functions().empty()) {  // Then the sites of the flat copy are not the model's.
    model::inline_functions(model.proto, functions);
    plan.replacements = plan_sites(model::Analysis(model::without_weights(model)), selection, functions).replacements;
    std::set<std::string> kept;
    for (const auto& function : model.proto.functions()) {
      kept.insert(model::function_id(function));
    }
    std::erase_if(plan.replacements,
                  [&](const Replacement& call) { return kept.contains(call.need.domain + "::" + call.need.op_type); });
  }
  return plan;
}

std::vector<Need> Plan::unresolved() const {
  std::vector<Need> needs;
  std::copy_if(survey.needs.begin(), survey.needs.end(), std::back_inserter(needs),
               [](const Need& need) { return need.tuned == nullptr; });
  return needs;
}

}  // namespace plugsmith::plan
