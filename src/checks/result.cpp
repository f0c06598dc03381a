#include "checks/result.h"

#include "base/text.h"

namespace plugsmith::checks {
namespace {

std::string usual_fix(const std::string& kind) {
  static const std::map<std::string, std::string> fixes = {
      {"not_found", "make the node's op_type, plugin_version and plugin_namespace those of the creator"},
      {"attribute", "give the node every attribute that createPlugin needs, in the type that it reads"},
      {"format", "cast the tensors in the model, or accept their types in supportsFormatCombination"},
      {"shape", "correct the shape rule, and build dynamic extents with the expression builder"},
      {"unwritten", "write through the pointers in `outputs`, round the grid's size up, and check the launch's status"},
      {"overrun",
       "bound each thread's index by the shapes in enqueue's descriptors, and size the workspace from `max`"},
      {"misaligned", "use a vector access only where the address, and so the row's length, is a multiple of its size"},
      {"crash", "replay it in a debugger, or add --sanitize, to see the line"},
      {"hang",
       "let every thread reach each barrier and shuffle, and every loop its end; if it is only slow, raise --timeout"},
      {"serialization",
       "store every member that enqueue reads, also those learnt in configurePlugin, and read them back in order"},
      {"clone",
       "copy every member in clone and attachToContext, and keep nothing that changes in a static or shared object"},
      {"tactic", "make every tactic right at every shape, or stop offering this one"},
      {"mismatch",
       "compare the kernel's indexing and attributes with the reference's; if it is only rounding, set --rtol"},
  };
  return fixes.contains(kind) ? fixes.at(kind) : "";
}

}  // namespace

std::vector<std::string> PluginCheck::uncompared_nodes() const {
  std::vector<std::string> names;
  std::ranges::set_difference(nodes, compared_nodes, std::back_inserter(names));
  return names;
}

std::string_view PluginCheck::status() const {
  if (failed) {
    return "failed";
  }
  return compared_nodes.empty() || !uncompared_nodes().empty() ? "skipped" : "passed";
}

void OutputCheck::fail(const std::string& its_kind, const std::string& evidence) {
  status = "failed";
  kind = its_kind;
  reason = evidence;
}

void to_json(Json& json, const OutputCheck& check) {
  json = Json::array({check.status, check.reason, check.kind, check.picture, check.references, check.inputs,
                      check.notes, check.max_abs_error});
}

void from_json(const Json& json, OutputCheck& check) {
  check = {json[0], json[1], json[2], json[3], json[4], json[5], json[6], json[7]};
}

std::vector<std::string> Result::unchecked() const {
  std::vector<std::string> reasons;
  for (const auto& [name, plugin] : plugins) {
    if (plugin.status() == "skipped") {
      const std::vector<std::string> nodes = plugin.uncompared_nodes();
      reasons.push_back(fmt::format("{}{}: {}", escape(name), nodes.empty() ? "" : " at " + quote_all(nodes),
                                    plugin.notes.empty() ? "no inputs were found for it; pass --input"
                                                         : fmt::format("{}", fmt::join(plugin.notes, "; "))));
    }
  }
  const bool engine_gave_expected = engine.status == "passed" && engine.references.contains("--expect");
  if (model.status == "skipped" && !engine_gave_expected) {
    reasons.push_back("the whole model: " + model.reason);
  }
  if (engine.status == "skipped" && needs_engine) {
    reasons.push_back("the engine: " + engine.reason);
  }
  return reasons;
}

Finding& Result::add(const std::string& plugin, const std::string& kind, const std::string& evidence,
                     const std::string& fix) {
  plugins[plugin].failed = true;
  const std::string advice = fix.empty() ? usual_fix(kind) : fix;
  return findings.emplace_back(Finding{plugin, kind, advice.empty() ? evidence : evidence + ". Likely fix: " + advice});
}

void Log::begin(const std::string& plugin, const std::string& node, const std::string& source,
                const std::string& description) {
  suspicion_.clear();
  send_({{"plugin", plugin}, {"node", node}, {"source", source}, {"case", description}});
}

void Log::found(const Flaw& flaw) {
  ++findings_;
  send_({{"kind", flaw.kind()}, {"evidence", flaw.what()}, {"fix", flaw.fix}, {"picture", flaw.picture}});
}

void Log::suspect(const std::string& kind, const std::string& when, const std::string& fix) {
  suspicion_ = kind;
  send_({{"suspect", kind}, {"when", when}, {"fix", fix}});
}

void Log::failed(const Fault& fault) {
  if (const auto* flaw = dynamic_cast<const Flaw*>(&fault)) {
    return found(*flaw);
  }
  ++findings_;
  send_({{"fault", fault.kind()}, {"evidence", fault.what()}});
}

void Recorder::receive(const Json& message) {
  const std::string& subject = message.begin().key();
  if (subject == "device") {
    result_.device_name = message["device"];
    return;
  }
  if (subject == "plugin" || subject == "end") {
    current_ = subject == "end" ? Json() : message;
    suspect_ = {};
    if (subject == "plugin" && !message["source"].get<std::string>().empty()) {
      result_.plugins[message["plugin"]].nodes.insert(message["node"]);
    }
    return;
  }
  PluginCheck& plugin = result_.plugins[current_.at("plugin")];
  if (subject == "suspect") {
    suspect_ = message;
  } else if (subject == "note") {
    plugin.notes.insert(message["note"]);
  } else if (subject == "probes") {
    plugin.probes.merge(message["probes"].get<std::set<std::string>>());
  } else if (subject == "oracle") {
    plugin.compared_nodes.insert(current_["node"]);
    plugin.sources.insert(current_["source"]);
    plugin.oracles.insert(message["oracle"]);
    plugin.max_abs_error = std::max(plugin.max_abs_error, message["error"].get<double>());
  } else if (subject == "timing") {
    result_.timings.push_back(message["timing"]);
  } else if (subject == "saved") {
    result_.saved.push_back({current_["plugin"], current_["case"], message["saved"]});
    for (const size_t index : std::exchange(unsaved_[current_["case"]], {})) {
      result_.findings[index].saved = message["saved"];
    }
  } else if (subject == "fault") {
    failed(message["fault"], message["evidence"]);
  } else {
    add(message);
  }
}

void Recorder::failed(const std::string& kind, const std::string& evidence) {
  if (suspect().empty()) {
    return add({{"kind", kind}, {"evidence", evidence}, {"fix", ""}, {"picture", nullptr}});
  }
  add({{"kind", suspect()},
       {"evidence", fmt::format("{}, {}", suspect_["when"].get<std::string>(), evidence)},
       {"fix", suspect_["fix"]},
       {"picture", nullptr}});
}

void Recorder::add(const Json& flaw) {
  unsaved_[current_["case"]].push_back(result_.findings.size());
  const std::string evidence =
      fmt::format("{}: {}", current_["case"].get<std::string>(), flaw["evidence"].get<std::string>());
  result_.add(current_["plugin"], flaw["kind"], evidence, flaw["fix"]).picture = flaw["picture"];
}

}  // namespace plugsmith::checks
