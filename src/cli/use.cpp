// The commands that start from an output folder: run and bench.
#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"
#include "checks/whole_model/execution.h"
#include "cli/commands.h"
#include "pipeline/bench.h"
#include "pipeline/folder.h"
#include "report/timings_html.h"

namespace plugsmith::cli {
namespace {

/// They are a failure, unless the model has an output for them.
void report_overflows(const std::vector<std::string>& overflows, const onnx::GraphProto& graph) {
  for (const std::string& overflow : overflows) {
    if (std::ranges::count(graph.output(), op::kOverflowOutput, &onnx::ValueInfoProto::doc_string) == 0) {
      throw Fault("overflow", "{}", fmt::join(overflows, "\n"));
    }
    note("warning: " + overflow);
  }
}

}  // namespace

int run(const Arguments& arguments) {
  pipeline::Folder folder(arguments.subject, arguments);
  const runtime::Setup setup = folder.setup(arguments.device);
  const Json summary = isolate([&] {
    runtime::Python python;
    runtime::Arrays inputs = runtime::load_inputs(folder.model().proto.graph(), arguments.inputs, python);
    const runtime::Plugins plugins(setup);
    checks::Execution runner(folder.model(), plugins, folder.registry().operators, python, {.target = folder.target()});
    const runtime::Arrays outputs = runtime::for_numpy(runner.run(std::move(inputs)));
    std::string text = fmt::format("Ran on the {}. Wrote {}\n", plugins.device().name(), arguments.output);
    for (const auto& [name, array] : outputs) {
      text += fmt::format("  {} {}\n", quote(name), array.describe());
    }
    python.save(arguments.output, outputs);
    report_overflows(runner.overflows(), folder.model().proto.graph());
    return Json(text);
  });
  fmt::print("{}", summary.get<std::string>());
  return 0;
}

int bench(const Arguments& arguments) {
  const report::Timings timings = pipeline::bench(arguments.subject, arguments, !arguments.check.no_engine);
  if (!arguments.html.empty()) {
    write_file(fs::absolute(arguments.html), report::timings_html(timings, arguments.subject));
  }
  fmt::print("{}", arguments.json ? dump(report::timings_json(timings), 2) + "\n" : report::timings_text(timings));
  return timings.engine.obstacle.empty() ? 0 : 1;
}

}  // namespace plugsmith::cli
