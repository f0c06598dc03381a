#include "report/text.h"

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "project/folder.h"
#include "report/outputs.h"

namespace plugsmith::report {
namespace {

std::string target_text(const target::Target& target) {
  return target.text == "any" ? "TensorRT " + target.oldest.text() + " and later" : "TensorRT " + target.text;
}

std::string problem_text(const plan::Diagnosis& diagnosis) {
  if (diagnosis.problem) {
    return fmt::format("{}: {}\n", name_of(diagnosis.problem->verdict), diagnosis.problem->reason);
  }
  if (diagnosis.is_requested) {
    return "selected: a spec answers to it\n";
  }
  return diagnosis.is_selected || diagnosis.remedy == plan::Remedy::kTuned
             ? "selected: TensorRT could import it\n"
             : "taken in: fusing it saves time, or keeps a tensor's type inside a plugin\n";
}

std::string remedy_text(const plan::Diagnosis& diagnosis) {
  switch (diagnosis.remedy) {
    case plan::Remedy::kNone: return fmt::format("  unresolved: {}\n", diagnosis.advice);
    case plan::Remedy::kNative: return fmt::format("  left to TensorRT: {}\n", diagnosis.advice);
    case plan::Remedy::kRewrite: return fmt::format("  rewritten {}\n", diagnosis.caveat);
    default:
      return fmt::format("  plugin: {}, {}\n{}", diagnosis.plugin.empty() ? "none needed" : escape(diagnosis.plugin),
                         diagnosis.remedy_name(), diagnosis.caveat.empty() ? "" : "  note: " + diagnosis.caveat + "\n");
  }
}

/// Nodes with the same story share a paragraph, in the order of their first appearance.
std::string paragraphs(const std::vector<plan::Diagnosis>& diagnoses) {
  struct Group {
    plan::Diagnosis story;
    std::set<std::string> plugins;
    std::vector<std::string> places;
  };
  std::vector<Group> groups;
  std::map<std::string, size_t> indices;
  for (const plan::Diagnosis& diagnosis : diagnoses) {
    plan::Diagnosis story = diagnosis;
    story.plugin = diagnosis.remedy == plan::Remedy::kGenerated ? "" : diagnosis.plugin;
    const auto [entry, is_new] = indices.try_emplace(problem_text(story) + remedy_text(story), groups.size());
    Group& group = is_new ? groups.emplace_back(Group{diagnosis, {}, {}}) : groups[entry->second];
    group.plugins.insert(diagnosis.plugin);
    group.places.push_back(diagnosis.place);
  }
  constexpr size_t kLinesOfPlaces = 20;  // Of all groups together, so that a large model's answer fits a screen
  const size_t most = std::max<size_t>(kLinesOfPlaces / std::max<size_t>(groups.size(), 1), 1);
  std::string text;
  for (auto& [story, plugins, places] : groups) {
    story.plugin += plugins.size() > 1 ? fmt::format(" and {} more", plugins.size() - 1) : "";
    text += problem_text(story) + remedy_text(story);
    const size_t listed = diagnoses.size() <= kLinesOfPlaces ? places.size() : std::min(places.size(), most);
    for (size_t index = 0; index < listed; ++index) {
      const bool has_more = index + 1 == listed && listed < places.size();
      text += fmt::format("    {}{}\n", places[index],
                          has_more ? fmt::format(", and {} more that the JSON lists", places.size() - listed) : "");
    }
    text += "\n";
  }
  return text;
}

std::string quantization_text(const plan::Plan& plan) {
  const auto [kept, lost] = plan.quantized;
  if (lost == 0) {
    return kept == 0 ? "" : fmt::format("All {} run in int8.\n", count_of(kept, "quantized layer"));
  }
  return fmt::format(
      "{} of {} lose int8 and run in floating point, since TensorRT needs constant, symmetric quantization.{}\n", lost,
      count_of(kept + lost, "quantized layer"),
      plan.options.requantizes ? "" : " `build --requantize` makes constant scales symmetric, and changes the values.");
}

std::string conversion_text(const plan::Plan& plan) {
  if (plan.options.precision == onnx::TensorProto::FLOAT) {
    return "";
  }
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const plan::KeptTensor& tensor : plan.conversion.kept) {
    by_reason[tensor.reason].push_back(tensor.name);
  }
  std::string text = fmt::format("Converted {} to {}, and kept {} in float32{}\n",
                                 count_of(plan.conversion.converted, "node"), model::name_of(plan.options.precision),
                                 count_of(plan.conversion.kept.size(), "tensor"), by_reason.empty() ? "." : ":");
  for (const auto& [reason, names] : by_reason) {
    const std::string more =
        names.size() > 1 ? fmt::format(", and {} more that report.json lists", names.size() - 1) : "";
    text += fmt::format("  {}\n    {}{}\n", reason, quote(names[0]), more);
  }
  return text;
}

/// How many of the user's nodes have a diagnosis that passes the test.
template <class Test>
size_t count_nodes(const plan::Plan& plan, Test test) {
  size_t count = 0;
  bool is_counted = false;
  for (const plan::Diagnosis& diagnosis : plan.diagnoses) {
    is_counted = is_counted && diagnosis.is_further;
    if (!is_counted && std::invoke(test, diagnosis)) {
      is_counted = true;
      ++count;
    }
  }
  return count;
}

bool is_unresolved(const plan::Diagnosis& diagnosis) { return diagnosis.remedy == plan::Remedy::kNone; }

std::string native_text(const plan::Plan& plan) {
  return plan.left_native == 0 ? ""
                               : fmt::format(
                                     "TensorRT has a native layer for {} that plugsmith has a tuned kernel for; "
                                     "`build --optimize` uses ours.\n",
                                     count_of(plan.left_native, "node"));
}

}  // namespace

std::string scan_text(const plan::Plan& plan, const fs::path& model) {
  const target::Target& target = plan.options.target;
  const size_t needed = count_nodes(plan, &plan::Diagnosis::blocks);
  const size_t slow = count_nodes(plan, &plan::Diagnosis::is_slow);
  const size_t solved = needed - count_nodes(plan, is_unresolved);
  const auto needs_plugin = [](const plan::Diagnosis& one) {
    return one.blocks() && one.remedy != plan::Remedy::kRewrite;
  };
  std::string text = paragraphs(plan.diagnoses);
  if (plan.diagnoses.size() == slow) {
    text += fmt::format("No plugin is needed for {}: {}, all native.\n{}", target_text(target),
                        count_of(plan.nodes, "node"), native_text(plan));
  } else if (count_nodes(plan, needs_plugin) == 0) {
    text += fmt::format("Rewrites are needed for {} of {} on {}, and no plugin.\n", needed,
                        count_of(plan.nodes, "node"), target_text(target));
  } else {
    text += fmt::format("Plugins are needed for {} of {} on {}, and plugsmith can replace {}.\n", needed,
                        count_of(plan.nodes, "node"), target_text(target), solved);
  }
  text += quantization_text(plan);
  if (solved + slow > 0) {
    text += fmt::format("Next: plugsmith build {} -o out{}{}\n", shell_word(model.string()),
                        target.text == "any" ? "" : " --trt " + target.text, slow > 0 ? " --optimize" : "");
  }
  return text;
}

std::string plan_text(const plan::Plan& plan) {
  const size_t unresolved = count_nodes(plan, is_unresolved);
  const size_t replaced =
      count_nodes(plan, [](const plan::Diagnosis& one) { return one.remedy != plan::Remedy::kNative; }) - unresolved;
  return paragraphs(plan.diagnoses) +
         fmt::format("Replaced {} of {} for {}{}.\n", replaced, count_of(plan.nodes, "node"),
                     target_text(plan.options.target),
                     unresolved > 0 ? fmt::format("; {} unresolved", unresolved) : "") +
         quantization_text(plan) + conversion_text(plan) + native_text(plan);
}

std::string check_text(const checks::Result& check) {
  std::string text = check.plugins.empty() && check.model.status.empty() ? "Checks skipped.\n" : "";
  for (const auto& [name, plugin] : check.plugins) {
    text += fmt::format("Check {}: {} on the {}", plugin.status(), escape(name), check.device_name);
    if (!plugin.compared_nodes.empty()) {
      text += fmt::format(", {} against {}, largest error {:.2g}\n  inputs: {}",
                          count_of(plugin.compared_nodes.size(), "node"), fmt::join(plugin.oracles, " and "),
                          plugin.max_abs_error, fmt::join(plugin.sources, "; "));
    }
    text += "\n";
    if (plugin.compared_nodes.empty() && !plugin.failed && !plugin.probes.empty()) {
      text += fmt::format("  no finding of the kinds {}\n", fmt::join(plugin.probes, ", "));
    }
    for (const std::string& remark : plugin.notes) {
      text += fmt::format("  note: {}\n", remark);
    }
  }
  text += outputs_text("Model", check.model) + outputs_text("Engine", check.engine);
  for (const checks::Finding& finding : check.findings) {
    text += fmt::format("{}: {}\n", finding.kind, finding.message);
    text += finding.saved.empty() ? "" : fmt::format("  reproduce: {}\n", replay_command(finding));
  }
  if (std::ranges::any_of(check.findings, [](const auto& finding) { return !finding.saved.empty(); })) {
    text += fmt::format(
        "The case's folder has its inputs as .npy, and for trtexec. Put `{} --args` before the command{}.\n",
        check.device == "gpu" ? "cuda-gdb" : "gdb",
        check.has_sources ? ", and --debug after it, to step through a kernel" : " to debug it");
  }
  return text;
}

std::string unchecked_text(const checks::Result& check) {
  std::string text = "Not passed: nothing was found, but something could not be compared.\n";
  for (const std::string& reason : check.unchecked()) {
    text += fmt::format("  {}\n", reason);
  }
  return text + "--allow-unchecked accepts that.\n";
}

std::string replay_command(const checks::Finding& finding) {
  return fmt::format("{} replay {}", shell_word(this_program()), shell_word(finding.saved));
}

std::string library_text(const Json& listing) {
  std::string text = count_of(listing["creators"].size(), "creator") + "\n";
  for (const Json& creator : listing["creators"]) {
    const auto quoted = [&](const char* key) { return quote(creator[key].get<std::string>()); };
    text += fmt::format("{}, version {}, in namespace {}: {}\n", quoted("name"), quoted("version"), quoted("namespace"),
                        creator["interface"].get<std::string>());
    for (const Json& field : creator["fields"]) {
      text += fmt::format("  {}: {}\n", escape(field["name"].get<std::string>()), field["type"].get<std::string>());
    }
  }
  const std::string code = listing["gpu_code"];
  return text + (code.empty() ? "" : "GPU code: " + code + "\n") + "Nothing was checked; add --model for that.\n";
}

std::string usage_text(const fs::path& folder, Library library, const project::TrtexecLine& line,
                       const target::Target& target) {
  const fs::path file = (folder.has_parent_path() ? folder : "." / folder) / project::kGpuLibrary;
  std::string text;
  if (library == Library::kEmulatorOnly) {
    text = "It has the emulator's library only. Build the GPU's with CMake and nvcc, as its README.md shows.\n";
  }
  text += fmt::format("Load it with\n  trtexec --onnx={}{}{}{}\n", shell_word((folder / project::kModelFile).string()),
                      library == Library::kNone ? "" : project::trtexec_library_flag(file, target), line.libraries,
                      line.settings);
  if (line.has_example_shapes) {
    text += "  (with your own shapes in place of those)\n";
  }
  if (library != Library::kNone) {
    text += fmt::format("or in Python\n  {}({})\n",
                        target.is_legacy() ? "ctypes.CDLL" : "tensorrt.get_plugin_registry().load_library",
                        quote(file.string()));
  }
  return text;
}

}  // namespace plugsmith::report
