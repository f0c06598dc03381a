#include "pipeline/verdict.h"

#include "checks/check.h"

namespace plugsmith::pipeline {

checks::Result check_all(const checks::WholeModel& whole, const checks::Settings& settings) {
  checks::Subject plugins = whole.subject;
  if (!plugins.covers_served_nodes) {
    plugins.reference = {};  // Each of our own is compared with the nodes that it replaced.
  }
  // A stock plugin may stop the run that brings activations to the plugins after it.
  plugins.incomplete |= model::any_node(plugins.model.proto.graph().node(), checks::is_tensorrts_own);
  const bool has_plugins = plugins.covers_served_nodes || plugins.originals.functions_size() > 0;
  checks::Result result = has_plugins ? checks::check(plugins, settings) : checks::Result();
  checks::check_model(whole, settings, result);
  return result;
}

int exit_status(const Options& options, const checks::Result& result) {
  if (!result.findings.empty()) {
    return 1;
  }
  return options.allow_unchecked || result.unchecked().empty() ? 0 : kUnchecked;
}

}  // namespace plugsmith::pipeline
