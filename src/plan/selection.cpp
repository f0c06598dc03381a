#include "plan/selection.h"

#include <cstring>
#include <set>

#include "base/text.h"
#include "plan/limits.h"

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

/// Its readers are judged by its type, and a plugin takes its values in another form.
bool is_mere_constant(const model::Site& site) {
  return site.output(0).values != nullptr && site.output(0).type.element() != onnx::TensorProto::STRING &&
         std::ranges::none_of(site.scope->graph->output(),
                              [&](const auto& output) { return output.name() == site.node->output(0); });
}

/// Sets `has_tuned` whether or not the node needs it.
std::optional<Need> consider(const model::Site& site, const Selection& selection, bool& has_tuned) {
  const onnx::NodeProto& node = *site.node;
  if (is_served(node, selection)) {
    return std::nullopt;
  }
  std::shared_ptr<model::Tuned> tuned = model::match_operator(node);
  const bool is_users = tuned != nullptr && tuned->plugin().is_users;
  auto problem = is_mere_constant(site) ? std::nullopt : target::judge(site, selection.target);
  std::string advice;
  if (tuned != nullptr) {
    const std::vector<model::Type> inputs = site.input_types();
    try {
      tuned->situate(site);
      advice = tuned->adapt(inputs).value_or(tuned->reject_types(inputs).value_or(""));
      advice = advice.empty() ? beyond_limits(site, *tuned, selection.target) : advice;
      has_tuned = advice.empty() && !tuned->infer(inputs).empty();
    } catch (const Error& error) {
      throw model::error_at(node, "{}", error.what());
    }
  }
  if (problem && problem->is_tolerable && !has_tuned) {
    problem.reset();  // There is nothing better to offer.
  }
  if (!problem && !is_users && !(selection.optimize && has_tuned) && !selection.chooses(node)) {
    return std::nullopt;
  }
  Need need = need_of(site);
  need.problem = problem;
  need.is_users = is_users;
  need.is_chosen = is_users || selection.chooses(node);
  need.advice = advice;
  if (need.is_slow() && !selection.optimize && !need.is_chosen) {
    need.leave_slow();
  } else if (has_tuned) {
    need.remedy = Remedy::kTuned;
    need.plugin = tuned->plugin().name;
    std::vector<model::Type> types = site.input_types();
    std::ranges::for_each(node.output(),
                          [&](const std::string& name) { types.push_back(site.scope->find(name).type); });
    need.caveat = tuned->caveat().empty() ? narrowing_caveat(types, selection.target) : tuned->caveat();
    need.tuned = std::move(tuned);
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

}  // namespace

std::string Selection::plugin_name(const std::string& node) const {
  std::string name = !tpat_names ? "" : tpat_names->contains(node) ? tpat_names->at(node) : "tpat_" + node;
  // It names files, which nvcc hands to a shell in double quotes.
  constexpr size_t kLongest = 200;
  std::ranges::replace_if(
      name, [](unsigned char c) { return c < ' ' || std::strchr("/\"\\$`", c) != nullptr; }, '_');
  return name.size() > kLongest ? name.substr(0, kLongest - 32) + hash_of(name) : name;
}

bool Selection::chooses(const onnx::NodeProto& node) const {
  const std::string* function = model::find_metadata(node, model::kFunctionKey);
  return (function != nullptr && functions.contains(*function)) || contains(op_types, node.op_type()) ||
         (!node_names.empty() && contains(node_names, model::label_of(node)));
}

const char* name_of(Remedy remedy) {
  return std::array{"none", "tuned", "generated", "rewrite", "native"}.at(static_cast<size_t>(remedy));
}

void Need::leave_slow() {
  remedy = Remedy::kNative;
  advice = "`build --optimize` replaces it with a tuned plugin";
}

const char* Need::remedy_name() const {
  return is_users && remedy == Remedy::kTuned ? "spec" : name_of(is_slow() ? Remedy::kTuned : remedy);
}

Need need_of(const model::Site& site) {
  return {model::label_of(*site.node), site.node->op_type(), site.node->domain(), model::place_of(*site.node), {}};
}

Needs find_needs(const model::Analysis& analysis, const Selection& selection, size_t& left_native) {
  Needs needs;
  std::vector<std::string> errors;
  left_native = 0;
  for (size_t index = 0; index < analysis.sites().size(); ++index) {
    try {
      bool has_tuned = false;
      if (std::optional<Need> need = consider(analysis.sites()[index], selection, has_tuned)) {
        needs[index] = std::move(*need);
      } else {
        left_native += has_tuned ? 1 : 0;
      }
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!errors.empty()) {
    throw Error("{}", fmt::join(errors, "\n"));
  }
  return needs;
}

bool suits_spec(const model::Site& site) {
  const auto can_cross = [&](const std::string& name) {
    const model::Type& type = site.scope->find(name).type;
    return !type.is_container() && type.element() != onnx::TensorProto::STRING;
  };
  const onnx::NodeProto& node = *site.node;
  return !(target::is_built_in(node.op_type()) && model::is_standard(node.domain())) &&
         node.domain() != model::kPluginDomain && model::subgraphs_of(node).empty() &&
         std::ranges::all_of(node.input(), can_cross) && std::ranges::all_of(node.output(), can_cross);
}

std::string advise(const onnx::NodeProto& node, const Need& need, const Selection& selection) {
  if (need.problem->fixed_in < target::kNever) {
    return fmt::format(
        "plugsmith has no kernel for it; use TensorRT {0} or later (--trt {0}), or export it another way",
        need.problem->fixed_in.text());
  }
  if (target::is_built_in(node.op_type()) && !need.wants_spec) {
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
  return fmt::format(
      "plugsmith has no kernel for it; {}pass a library that has one with --plugins, or export it as standard "
      "operators",
      need.wants_spec ? "write your own (start with `plugsmith extract`), " : "");
}

void check_selection(const onnx::ModelProto& model, const Selection& selection) {
  std::set<std::string> op_types;
  std::set<std::string> names;
  const auto add = [&](const onnx::NodeProto& node) {
    op_types.insert(node.op_type());
    if (!selection.node_names.empty()) {
      names.insert(model::label_of(node));
    }
  };
  model::for_each_node(model.graph().node(), add);
  std::ranges::for_each(model.functions(), [&](const auto& function) { model::for_each_node(function.node(), add); });
  check_selected("-t", selection.op_types, op_types);
  check_selected("-n", selection.node_names, names);
}

}  // namespace plugsmith::plan
