#include "checks/check.h"

#include "base/text.h"
#include "checks/examine.h"
#include "checks/probes/probes.h"
#include "checks/saved.h"
#include "model/functions.h"
#include "target/operators.h"
#include "target/verdict.h"

namespace plugsmith::checks {
namespace {

/// What one child must know of those before it.
struct Progress {
  std::set<std::string> done;           ///< Cases
  std::set<std::string> failed;         ///< Nodes
  std::set<std::string> needs_context;  ///< Plugins
  std::string unsaved;                  ///< The case that killed the last
  bool is_first = true;
};

/// A child ends with this after a finding on the GPU, whose context or runtime may be spoilt.
struct Retire {};

/// The node's label as it comes back from a child, in JSON, which has only valid UTF-8.
std::string logged_label(const onnx::NodeProto& node) { return runtime::as_text(model::label_of(node)); }

/// A key that is equal for nodes whose plugins are made alike.
std::string plugin_fingerprint(const Case& test) {
  std::string text = test.node.op_type();
  for (const onnx::AttributeProto& attribute : test.node.attribute()) {
    text += attribute.SerializeAsString();
  }
  return text;
}

/// A key that is equal for generated cases that can only have the same result. Real models repeat their nodes.
std::string case_fingerprint(const Case& test) {
  return fmt::format("{}{}{}{}", plugin_fingerprint(test), test.variant, test.semantics.fingerprint(),
                     describe_all(test.inputs));
}

/// Reports the nodes for which TensorRT would not find a plugin of these libraries, although it seems meant to.
void probe_lookups(const onnx::ModelProto& model, const runtime::Plugins& plugins, Log& log) {
  std::set<std::string> functions;
  for (const onnx::FunctionProto& function : model.functions()) {
    functions.insert(model::function_id(function));
  }
  std::set<std::string> seen;
  const auto probe = [&](const onnx::NodeProto& node) {
    const bool is_other = target::is_built_in(node.op_type()) || target::is_stock_plugin(node.op_type()) ||
                          functions.contains(model::function_id(node));
    const bool is_offered = plugins.offer().find(quote(node.op_type()) + " version") != std::string::npos;
    if ((is_other && !is_offered) || !seen.insert(node.op_type()).second || plugins.claims(node)) {
      return;
    }
    log.begin(node.op_type(), model::label_of(node), "", model::place_of(node));
    try {
      plugins.creator_for(node);
      log.found({"not_found", "TensorRT has an importer of this name, and never looks for the plugin",
                 "give the node and the plugin a new name, or from 10.16 give the node a plugin_namespace attribute"});
    } catch (const Fault& fault) {
      log.failed(fault);
    }
  };
  model::for_each_node(model.graph().node(), probe);
  for (const onnx::FunctionProto& function : model.functions()) {
    model::for_each_node(function.node(), probe);
  }
  if (seen.empty()) {
    log.begin("", "", "", "the model");
    log.found({"not_found", "no node is for a plugin, and the libraries offer " + plugins.offer()});
  }
  log.end();
}

class Child {
 public:
  Child(const Subject& subject, const Settings& settings, Progress progress, const Send& send)
      : subject_(subject),
        settings_(settings),
        progress_(std::move(progress)),
        send_(send),
        log_([this](const Json& message) {
          if (message.contains("oracle") || message.contains("note")) {
            said_.push_back(message);
          }
          send_(message);
        }) {}

  void run() {
    if (subject_.setup.on_gpu) {
      subject_.python->warm_up();  // Starting CUDA takes about as long.
    }
    const runtime::Plugins plugins(subject_.setup);
    log_.device(plugins.device().name());
    Subject subject = subject_;
    if (subject.covers_served_nodes) {
      Log quiet([](const Json& /*message*/) {});
      Log& log = progress_.is_first ? log_ : quiet;
      probe_lookups(subject.model.proto, plugins, log);
      subject.incomplete = log.findings() > 0;
    }
    for_each_case(subject, plugins, {[&](const Case& test) { return visit(plugins, test); }, true});
  }

 private:
  bool visit(const runtime::Plugins& plugins, const Case& test) {
    const std::string node = logged_label(test.node);
    const std::string description = test.describe();
    const std::string key = fmt::format("{} #{}", description, visits_[description]++);
    if (key == progress_.unsaved || !(progress_.failed.contains(node) || progress_.done.contains(key))) {
      log_.begin(test.node.op_type(), node, test.source, description);
      send_({{"key", key}});
      const size_t before = log_.findings();
      check_case(plugins, test, key);
      log_.end();
      if (log_.findings() > before) {
        progress_.failed.insert(node);
        if (plugins.device().is_gpu()) {
          throw Retire();
        }
      }
    }
    const runtime::Creator* creator = plugins.find(test.node);
    return !progress_.failed.contains(node) && creator != nullptr && plugins.can_run(*creator);
  }

  Depth depth_for(const Case& test) const {
    return {subject_.covers_served_nodes || !probed_.contains(plugin_fingerprint(test)),
            !progress_.needs_context.contains(test.node.op_type())};
  }

  void check_case(const runtime::Plugins& plugins, const Case& test, const std::string& key) {
    const std::string twin = test.source == kGenerated ? case_fingerprint(test) : "";
    if (passed_.contains(twin)) {
      std::ranges::for_each(passed_[twin], send_);
      return;
    }
    std::ranges::for_each(test.inputs, &Value::keep);  // The GPU may be lost by the time that they are saved.
    Judge judge(test, test.semantics.tolerance(settings_.tolerance, !test.variant.empty()), *subject_.python);
    const size_t before = log_.findings();
    said_.clear();
    try {
      if (key != progress_.unsaved) {
        examine(plugins, test, settings_, depth_for(test), judge, log_);
        probed_.insert(plugin_fingerprint(test));
      }
    } catch (const Fault& fault) {
      if (log_.suspicion() == kInconclusive) {
        throw;  // The GPU is lost.
      }
      log_.failed(fault);
    }
    const bool has_failed = log_.findings() > before || key == progress_.unsaved;
    if (!has_failed && !twin.empty()) {
      passed_[twin] = said_;
    }
    if ((has_failed || !settings_.save.empty()) && !any_mapped(test.inputs)) {
      save(test, key, judge);
    }
  }

  void save(const Case& test, const std::string& key, Judge& judge) {
    const fs::path parent = settings_.save.empty() ? settings_.failures : settings_.save;
    const std::string name = fmt::format("{}-{}", file_name_of(model::label_of(test.node)),
                                         hash_of(key + subject_.setup.libraries.at(0).string()).substr(0, 8));
    try {
      save_case(parent / name, test, subject_, judge,
                {judge.tolerance(), settings_.sources, depth_for(test).may_run_unattached});
      log_.saved(parent / name);
    } catch (const std::exception& error) {
      note(fmt::format("warning: the case was not saved: {}", error.what()));
    }
  }

  const Subject& subject_;
  const Settings& settings_;
  Progress progress_;
  const Send& send_;
  Log log_;
  std::map<std::string, int> visits_;
  std::set<std::string> probed_;
  std::vector<Json> said_;
  std::map<std::string, std::vector<Json>> passed_;
};

/// Runs one child. Says whether that got through all the cases.
bool supervise(const Subject& subject, const Settings& settings, Progress& progress, Result& result,
               Recorder& recorder) {
  std::string key;
  bool has_retired = false;
  const auto receive = [&](const Json& message) {
    const size_t before = result.findings.size();
    if (message.contains("key")) {
      progress.done.insert(key = message["key"]);
    } else if (message.contains("retired")) {
      has_retired = true;
    } else {
      recorder.receive(message);
    }
    if (result.findings.size() > before) {
      progress.failed.insert(recorder.current()["node"]);
    }
  };
  const Progress known = progress;
  progress.is_first = false;
  progress.unsaved.clear();
  try {
    isolate(
        [&](const Send& send) {
          try {
            Child(subject, settings, known, send).run();
          } catch (const Retire&) {
            send({{"retired", true}});
          }
        },
        receive);
    return !has_retired;
  } catch (const Fault& fault) {
    if (recorder.current().is_null() && result.findings.empty()) {
      throw;  // No check was under way: a library failed to load, or the model's run failed between checks.
    }
    if (recorder.current().is_null() || key.empty() || key == known.unsaved) {
      return true;
    }
    const bool is_inconclusive = recorder.suspect() == kInconclusive;
    if (is_inconclusive && fault.kind() != "hang") {
      progress.needs_context.insert(recorder.current()["plugin"]);
      progress.done.erase(key);
    } else {
      if (is_inconclusive) {
        recorder.receive({{"suspect", ""}});
      }
      recorder.failed(fault.kind(), fault.what());
      progress.failed.insert(recorder.current()["node"]);
    }
    progress.unsaved = progress.failed.contains(recorder.current()["node"]) ? key : "";
    recorder.receive({{"end", true}});
    return false;
  }
}

}  // namespace

Result check(const Subject& subject, const Settings& settings) {
  Result result;
  result.device = subject.setup.on_gpu ? "gpu" : "cpu";
  result.has_sources = !settings.sources.empty();
  const Originals originals(subject.originals);
  model::for_each_node(subject.model.proto.graph().node(), [&](const onnx::NodeProto& node) {
    if (originals.find(node) != nullptr && !subject.covers_served_nodes) {
      result.plugins[node.op_type()].nodes.insert(logged_label(node));
    }
  });
  Recorder recorder(result);
  Progress progress;
  for (bool is_done = false; !is_done;) {
    is_done = supervise(subject, settings, progress, result, recorder);
    subject.python->stop();
  }
  return result;
}

}  // namespace plugsmith::checks
