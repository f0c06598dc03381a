// The commands that start from an output folder: run and bench.
#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"
#include "checks/check.h"
#include "checks/whole_model/execution.h"
#include "cli/commands.h"
#include "pipeline/devices.h"
#include "pipeline/folder.h"
#include "report/text.h"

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
    runtime::Arrays outputs = runner.run(std::move(inputs));
    std::string text = fmt::format("Ran on the {}. Wrote {}\n", plugins.device().name(), arguments.output);
    for (auto& [name, array] : outputs) {
      if (array.element == onnx::TensorProto::BFLOAT16) {
        array = array.converted(onnx::TensorProto::FLOAT);
      }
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
  pipeline::Folder folder(arguments.subject, arguments);
  checks::Subject subject = folder.subject("gpu", {"opt"}, false);
  read_inputs(arguments, subject);
  if (!subject.inputs && subject.shapes.empty() && runtime::has_dynamic_inputs(folder.model().proto.graph())) {
    note("warning: the model's shapes are dynamic, so small ones are timed; give --input, or build with --opt-shapes");
  }
  const Json rows = checks::bench(subject);
  fmt::print("{}", arguments.json ? dump(rows, 2) + "\n" : report::bench_text(rows));
  return 0;
}

}  // namespace plugsmith::cli
