#include "report/json.h"

#include "base/error.h"
#include "project/folder.h"
#include "report/outputs.h"
#include "report/text.h"

namespace plugsmith::report {
namespace {

Json plugin_check_json(const checks::Result& check, const std::string& name) {
  const auto found = check.plugins.find(name);
  const checks::PluginCheck plugin = found != check.plugins.end() ? found->second : checks::PluginCheck();
  const bool compared = !plugin.compared_nodes.empty();
  return {{"status", plugin.status()},
          {"device", check.device.empty() ? Json() : Json(check.device)},
          {"oracle", compared ? Json(fmt::format("{}", fmt::join(plugin.oracles, ", "))) : Json()},
          {"max_abs_error", compared ? Json(plugin.max_abs_error) : Json()},
          {"device_name", check.device_name},
          {"inputs", plugin.sources},
          {"notes", plugin.notes},
          {"looked_for", plugin.probes}};
}

Json findings_json(const checks::Result& check) {
  Json findings = Json::array();
  for (const checks::Finding& finding : check.findings) {
    findings.push_back({{"plugin", finding.plugin}, {"kind", finding.kind}, {"message", finding.message}});
    if (!finding.saved.empty()) {
      findings.back().update({{"case", finding.saved}, {"reproduce", replay_command(finding)}});
    }
  }
  return findings;
}

Json quantized_json(const plan::Plan& plan) { return {{"int8", plan.quantized.kept}, {"float", plan.quantized.lost}}; }

/// What `build` and `check` both say.
Json verdict_json(const checks::Result& check, bool passed) {
  Json engine = outputs_json(check.engine);
  if (!engine.is_null()) {
    engine["file"] = check.engine_file.empty() ? Json() : Json(check.engine_file);
  }
  return {{"passed", passed},
          {"findings", findings_json(check)},
          {"unchecked", check.unchecked()},
          {"whole_model", outputs_json(check.model)},
          {"engine", engine}};
}

}  // namespace

Json scan_json(const plan::Plan& plan) {
  Json nodes = Json::array();
  for (const plan::Diagnosis& diagnosis : plan.diagnoses) {
    if (!diagnosis.problem) {
      continue;  // A region took it in.
    }
    nodes.push_back({{"name", diagnosis.name},
                     {"op_type", diagnosis.op_type},
                     {"domain", diagnosis.domain},
                     {"verdict", name_of(diagnosis.problem.value().verdict)},
                     {"reason", diagnosis.problem.value().reason},
                     {"remedy", diagnosis.suits_spec ? "spec" : diagnosis.remedy_name()},
                     {"advice", diagnosis.advice}});
  }
  return {{"tensorrt", plan.options.target.text}, {"nodes", nodes}, {"quantized_layers", quantized_json(plan)}};
}

Json build_json(const plan::Plan& plan, const std::vector<plan::Plugin>& plugins, const checks::Result& check,
                bool passed) {
  const auto names = [&](plan::Remedy remedy) {
    Json all = Json::array();
    for (const plan::Diagnosis& diagnosis : plan.with(remedy)) {
      all.push_back(diagnosis.name);
    }
    return all;
  };
  Json listed = Json::array();
  for (const plan::Plugin& plugin : plugins) {
    listed.push_back({{"name", plugin.name},
                      {"version", plugin.type.version},
                      {"kind", plan::name_of(plugin.type.kind)},
                      {"nodes", plugin.nodes},
                      {"check", plugin_check_json(check, plugin.name)}});
  }
  Json report = {{"format", project::kFolderFormat},         {"tensorrt", plan.options.target.text},
                 {"unresolved", names(plan::Remedy::kNone)}, {"rewritten", names(plan::Remedy::kRewrite)},
                 {"native", names(plan::Remedy::kNative)},   {"plugins", listed}};
  Json kept = Json::array();
  for (const plan::KeptTensor& tensor : plan.conversion.kept) {
    kept.push_back({{"tensor", tensor.name}, {"reason", tensor.reason}});
  }
  report.update({{"quantized_layers", quantized_json(plan)},
                 {"requantized", plan.options.requantizes},
                 {"kept_in_float32", kept}});
  report.update(verdict_json(check, passed));
  return report;
}

Json check_json(const checks::Result& check, bool passed) {
  Json plugins = Json::array();
  for (const auto& [name, plugin] : check.plugins) {
    plugins.push_back({{"name", name}, {"check", plugin_check_json(check, name)}});
  }
  Json result = verdict_json(check, passed);
  result["plugins"] = plugins;
  return result;
}

}  // namespace plugsmith::report
