#include "host/check.h"

#include "base/isolate.h"
#include "host/oracle.h"
#include "model/definitions.h"
#include "plugsmith/generated.h"

namespace plugsmith::host {
namespace {

using model::Array;

std::vector<Array> on_host(const std::vector<Value>& values) {
  std::vector<Array> arrays;
  std::transform(values.begin(), values.end(), std::back_inserter(arrays),
                 [](const Value& value) { return value.on_host(); });
  return arrays;
}

/// One execution of the plugin.
struct Run {
  std::string setting;  ///< Empty for the first
  std::vector<Array> outputs;
};

/// Each tactic; and on the emulator each again backwards, which a kernel with a race does not survive.
std::vector<Run> run_all_ways(const Plugins& plugins, const Case& test) {
  Invocation invocation(plugins, test.node, test.inputs);
  std::vector<Run> runs;
  for (const int32_t tactic : invocation.tactics()) {
    const std::string setting = tactic == 0 ? "" : fmt::format(" with tactic {}", tactic);
    plugins.reverse_threads(false);
    runs.push_back({setting, on_host(invocation.run(tactic))});
    if (!plugins.device().is_gpu()) {
      plugins.reverse_threads(true);
      runs.push_back(
          {setting + " when threads run in reverse order (is a barrier missing?)", on_host(invocation.run(tactic))});
      plugins.reverse_threads(false);
    }
  }
  return runs;
}

/// The first disagreement, or else the largest error. Outputs after the oracle's are size tensors and scratch.
Comparison compare_runs(const std::vector<Run>& runs, const std::vector<Array>& expected, const Tolerance& tolerance) {
  Comparison all;
  for (const Run& run : runs) {
    for (size_t index = 0; index < expected.size(); ++index) {
      if (&run != &runs.front() && run.outputs.at(index).bytes == runs.front().outputs.at(index).bytes) {
        continue;
      }
      Comparison one = compare(run.outputs.at(index), expected[index], tolerance);
      if (!one.kind.empty()) {
        one.message = fmt::format("output {}{} {}", index, run.setting, one.message);
        return one;
      }
      all.max_abs_error = std::max(all.max_abs_error, one.max_abs_error);
    }
  }
  return all;
}

bool rounds_to_integers(const onnx::NodeProto& node) {
  return node.op_type().ends_with("QuantizeLinear") || node.op_type().starts_with("QLinear") ||
         node.op_type() == "Resize";
}

/// The interpreter shares a generated plugin's lowering, but not its schedule.
std::string blame(const Oracle& interpreter, const std::vector<Run>& runs, const Tolerance& tolerance) {
  const auto interpreted = interpreter.outputs();
  return !interpreted ? ""
         : compare_runs(runs, *interpreted, tolerance).kind.empty()
             ? "; plugsmith's interpreter agrees with the plugin, so the two read the operator differently"
             : "; plugsmith's interpreter differs from the plugin too, so the fault is in its CUDA";
}

/// Each foreign oracle has its faults, so agreeing with any one passes.
Json judge(const Case& test, const std::vector<Run>& runs, Tolerance tolerance, Python& python) {
  if (test.original.has_node(model::is_random)) {
    return {{"skipped", "it ran, but its values are random, so they were not compared"}};
  }
  set_activity("asking the oracle");
  tolerance.is_chain = test.original.tuned == nullptr;
  tolerance.rounds = test.original.has_node(rounds_to_integers);
  const std::vector<Array> inputs = test.original.own_inputs(on_host(test.inputs));
  std::vector<Oracle> oracles = foreign_oracles(test.original, inputs, python);
  const size_t foreign = oracles.size();
  oracles.push_back(plain_reference(test.original, inputs));

  Json dissent;
  for (size_t index = 0; index < oracles.size() && (index < foreign || dissent.is_null()); ++index) {
    const auto expected = oracles[index].outputs();
    if (!expected || (test.source == kFromGenerated && !test.original.declares(*expected))) {
      continue;
    }
    const Comparison comparison = compare_runs(runs, *expected, tolerance);
    Json verdict = {{"oracle", oracles[index].name}, {"error", comparison.max_abs_error}};
    if (comparison.kind.empty()) {
      if (!dissent.is_null()) {
        verdict["note"] = fmt::format("it agrees with {}, but not with {}", oracles[index].name,
                                      dissent["oracle"].get<std::string>());
      } else if (foreign == 0) {
        verdict["note"] = "some inputs are NaN or huge, for which ONNX defines no result";
      }
      return verdict;
    }
    if (dissent.is_null()) {
      dissent = verdict;
      dissent["kind"] = comparison.kind;
      dissent["message"] = fmt::format("against {}, {}", oracles[index].name, comparison.message);
    }
  }
  if (!dissent.is_null() && test.original.tuned == nullptr && foreign > 0) {
    dissent["message"] = dissent["message"].get<std::string>() + blame(oracles.back(), runs, tolerance);
  }
  return dissent.is_null() ? Json{{"skipped", "it ran, but no oracle takes these nodes at this size"}} : dissent;
}

Json check_case(const Plugins& plugins, const Case& test, const Tolerance& tolerance, Python& python) {
  try {
    return judge(test, run_all_ways(plugins, test), tolerance, python);
  } catch (const Fault& fault) {
    if (plugins.device().is_gpu() && (fault.kind() == "crash" || fault.kind() == "misaligned")) {
      throw;  // The GPU's context is lost.
    }
    if (std::string_view(fault.what()).find(kMisfit) != std::string::npos) {
      return {{"skipped", "some inputs had shapes that its nodes do not take"}};
    }
    return {{"kind", fault.kind()}, {"message", fault.what()}};
  }
}

/// Equal for generated cases that can only have the same result. Real models repeat a node many times.
std::string fingerprint(const Case& test) {
  std::string text =
      test.node.op_type() + (test.original.tuned != nullptr ? test.original.function->node(0).SerializeAsString() : "");
  for (const auto& attribute : test.node.attribute()) {
    text += attribute.SerializeAsString();
  }
  return fmt::format("{}{}", text, test.describe_inputs());
}

/// Sends a message when a case begins, so that a crash can be laid at its door, and another with its result.
void check_in_child(const Subject& subject, const Tolerance& tolerance, const Send& send) {
  Python python;
  python.warm_up();  // Starting CUDA takes about as long.
  const Plugins plugins(subject.setup);
  send({{"device", plugins.device().name()}});
  std::set<std::string> failed;
  std::map<std::string, Json> generated;
  for_each_case(subject, plugins, python, true, [&](const Case& test) {
    if (failed.contains(test.node.name())) {
      return;
    }
    send({{"plugin", test.node.op_type()},
          {"node", test.node.name()},
          {"source", test.source},
          {"case", fmt::format("{} on {} {}", model::place_of(test.node), test.source,
                               fmt::join(test.describe_inputs(), ", "))}});
    Json unshared;
    Json& result = test.source == kGenerated ? generated[fingerprint(test)] : unshared;
    if (result.is_null()) {
      result = check_case(plugins, test, tolerance, python);
    }
    if (result.contains("kind")) {
      failed.insert(test.node.name());
    }
    send(result);
  });
}

}  // namespace

CheckResult check(const Subject& subject, const Tolerance& tolerance) {
  CheckResult result;
  result.device = subject.setup.on_gpu ? "gpu" : "cpu";
  Json current;
  bool in_case = false;
  const auto add_finding = [&](const std::string& kind, const std::string& message) {
    result.plugins[current["plugin"]].failed = true;
    result.findings.push_back(
        {current["plugin"], kind, fmt::format("{}: {}", current["case"].get<std::string>(), message)});
  };
  const auto receive = [&](const Json& message) {
    in_case = message.contains("case");
    if (message.contains("device")) {
      result.device_name = message["device"];
    } else if (in_case) {
      current = message;
    } else if (message.contains("oracle")) {
      PluginCheck& plugin = result.plugins[current["plugin"]];
      plugin.compared_nodes.insert(current["node"]);
      plugin.sources.insert(current["source"]);
      plugin.oracles.insert(message["oracle"]);
      plugin.max_abs_error = std::max(plugin.max_abs_error, message["error"].get<double>());
      if (message.contains("note")) {
        plugin.notes.insert(message["note"]);
      }
    }
    if (message.contains("skipped")) {
      result.plugins[current["plugin"]].notes.insert(message["skipped"]);
    }
    if (message.contains("kind")) {
      add_finding(message["kind"], message["message"]);
    }
  };
  try {
    isolate([&](const Send& send) { check_in_child(subject, tolerance, send); }, receive);
  } catch (const Fault& fault) {
    if (!in_case && result.findings.empty()) {
      throw;  // No check was under way: a library failed to load, or the model's run failed between checks.
    }
    if (in_case && !result.plugins[current["plugin"]].failed) {
      add_finding(fault.kind(), fault.what());
    }
  }
  return result;
}

}  // namespace plugsmith::host
