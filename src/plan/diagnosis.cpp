#include "plan/diagnosis.h"

#include "base/text.h"
#include "plan/invalid.h"
#include "plan/legacy.h"
#include "plan/limits.h"
#include "plan/plugin_call.h"
#include "plan/sizes.h"

namespace plugsmith::plan {
namespace {

/// A built-in name goes to the parser's own importer, unless the node names a namespace and the release honours that.
bool is_served(const onnx::NodeProto& node, const Options& options) {
  if (options.served.empty() ||
      (target::is_built_in(node.op_type()) &&
       (options.target.lacks({10, 16}) || model::find_attribute(node, "plugin_namespace") == nullptr))) {
    return false;
  }
  const std::vector<op::PluginKey> keys = op::plugin_keys(node);
  return std::ranges::count(options.served, keys[0]) > 0 ||
         (!options.target.lacks({10, 10}) && std::ranges::count(options.served, keys[1]) > 0);
}

/// Its readers are judged by its type, and a plugin takes its values in another form.
bool is_mere_constant(const model::Site& site) {
  return site.output(0).values != nullptr && site.output(0).type.element() != onnx::TensorProto::STRING &&
         std::ranges::none_of(site.scope->graph->output(),
                              [&](const auto& output) { return output.name() == site.node->output(0); });
}

/// Why the operator cannot take the node on this target, or else "".
std::string objection_of(op::Tuned& tuned, const model::Site& site, const target::Target& target) {
  const std::vector<model::Type> inputs = site.input_types();
  try {
    tuned.bind(site);
    if (const auto objection = tuned.adapt(inputs)) {
      return *objection;
    }
    if (const auto objection = tuned.reject_types(inputs)) {
      return *objection;
    }
    return beyond_limits(boundary_of(tuned, site, target), site, target);
  } catch (const Error& error) {
    throw model::error_at(*site.node, "{}", error.what());
  }
}

void examine_node(size_t index, const model::Site& site, const op::Operators& operators, const Options& options,
                  std::optional<target::Problem> problem, bool needs_plugin, Examination& found) {
  std::shared_ptr<op::Tuned> tuned = operators.match(*site.node);
  const std::string objection = tuned != nullptr ? objection_of(*tuned, site, options.target) : "";
  const bool is_served_by_tuned = tuned != nullptr && objection.empty();
  const bool is_requested = tuned != nullptr && tuned->is_requested();
  const bool is_selected = is_requested || needs_plugin || options.selection.has(*site.node);
  if (problem && problem->is_tolerable && !is_served_by_tuned) {
    problem.reset();  // There is nothing better to offer.
  }
  if (!problem && !is_selected && !(options.optimizes(*site.node) && is_served_by_tuned)) {
    found.left_native += is_served_by_tuned ? 1 : 0;
    return;
  }

  Diagnosis& diagnosis = found.diagnoses[index] = diagnosis_of(site);
  diagnosis.problem = problem;
  diagnosis.is_selected = is_selected;
  diagnosis.is_requested = is_requested;
  diagnosis.advice = objection;
  if (diagnosis.is_slow() && !options.optimizes(*site.node) && !is_selected) {
    diagnosis.leave_slow();
  } else if (is_served_by_tuned && (is_selected || !options.only_selected)) {
    diagnosis.remedy = tuned->plugin().kind;
    diagnosis.plugin = tuned->plugin().name;
    diagnosis.caveat = tuned->caveat();
    if (diagnosis.caveat.empty()) {
      diagnosis.caveat = narrowing_caveat(boundary_of(*tuned, site, options.target));
    }
    found.operators[index] = std::move(tuned);
  }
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

std::string advice_for(const onnx::NodeProto& node, const Diagnosis& diagnosis, const Options& options) {
  if (node.domain() == "com.microsoft.nchwc") {
    return "ONNX Runtime wrote it for one kind of CPU; save the model at the level ORT_ENABLE_EXTENDED";
  }
  if (diagnosis.problem->fixed_in < target::kNever) {
    return fmt::format(
        "plugsmith has no kernel for it; use TensorRT {0} or later (--trt {0}), or export it another way",
        diagnosis.problem->fixed_in.text());
  }
  if (target::is_built_in(node.op_type()) && !diagnosis.suits_spec) {
    return "plugsmith has no kernel for it; change the model so that it exports without this form";
  }
  const op::PluginKey sought = op::plugin_keys(node)[0];
  for (const op::PluginKey& offered : options.served) {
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
      diagnosis.suits_spec ? "write your own (start with `plugsmith extract`), " : "");
}

}  // namespace

const char* name_of(Remedy remedy) {
  return std::array{"none", "tuned", "generated", "spec", "rewrite", "native"}.at(static_cast<size_t>(remedy));
}

void Diagnosis::leave_slow() {
  remedy = Remedy::kNative;
  advice = "`build --optimize` replaces it with a tuned plugin";
}

const char* Diagnosis::remedy_name() const {
  return name_of(is_slow() && remedy != Remedy::kSpec && remedy != Remedy::kGenerated ? Remedy::kTuned : remedy);
}

Diagnosis diagnosis_of(const onnx::NodeProto& node, model::NodeId id) {
  return {model::label_of(node), node.op_type(), node.domain(), model::place_of(node), id};
}

void add_problem(Diagnoses& diagnoses, size_t index, const model::Site& site, target::Problem problem) {
  Diagnosis& diagnosis = diagnoses.try_emplace(index, diagnosis_of(site)).first->second;
  if (!diagnosis.blocks()) {
    diagnosis.problem = std::move(problem);
  }
}

Examination examine(const model::Graph& graph, const op::Operators& operators, const Options& options, Blames& blames) {
  Examination found;
  SizedJudge judge(graph, operators, options);
  std::vector<std::string> errors;
  size_t end_of_blamed = 0;  // Of the nodes in a blamed one's subgraphs
  for (size_t index = 0; index < graph.size(); ++index) {
    const model::Site& site = graph.sites()[index];
    if (is_served(*site.node, options)) {
      continue;
    }
    const Blame* blame = blames.find(site);
    end_of_blamed = std::max(end_of_blamed, blame != nullptr ? graph.end_of(index) : 0);
    try {
      const bool is_judged = options.uses_tables || index < end_of_blamed || graph.is_added(site.id);
      std::optional<target::Problem> problem = is_judged && !is_mere_constant(site) ? judge(index) : std::nullopt;
      if (blame != nullptr && blames.is_open(*blame) &&
          (!problem || problem->verdict == target::Verdict::kSlow || problem->is_tolerable)) {
        problem = blame->problem();
      }
      examine_node(index, site, operators, options, problem, blame != nullptr && blame->cure == Cure::kPlugin, found);
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  if (!errors.empty()) {
    throw Error("{}", fmt::join(errors, "\n"));
  }
  if (options.uses_tables) {
    add_legacy_problems(graph, options.target, found.diagnoses);
  }
  add_invalid_nodes(graph, found.diagnoses);
  return found;
}

void advise(Diagnosis& diagnosis, const model::Site& site, const Options& options) {
  diagnosis.suits_spec = suits_spec(site);
  if (diagnosis.advice.empty()) {
    diagnosis.advice = advice_for(*site.node, diagnosis, options);
  }
}

}  // namespace plugsmith::plan
