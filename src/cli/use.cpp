// The commands that start from an output folder: run and bench.
#include "base/error.h"
#include "base/isolate.h"
#include "base/text.h"
#include "cli/folder.h"
#include "host/bench.h"
#include "host/runner.h"
#include "report/text.h"

namespace plugsmith::cli {

int run(const Arguments& arguments) {
  Folder folder(arguments);
  const host::Setup setup = folder.setup(arguments.device);
  const Json summary = isolate([&] {
    host::Python python;
    host::Arrays inputs = folder.inputs(python);
    const host::Plugins plugins(setup);
    host::Arrays outputs = host::Runner(folder.model(), plugins, python).run(std::move(inputs));
    std::string text = fmt::format("Ran on the {}. Wrote {}\n", plugins.device().name(), arguments.output);
    for (auto& [name, array] : outputs) {
      array =
          array.element == onnx::TensorProto::BFLOAT16 ? array.converted(onnx::TensorProto::FLOAT) : std::move(array);
      text += fmt::format("  {} {}\n", quote(name), array.describe());
    }
    python.save(arguments.output, outputs);
    return Json(text);
  });
  fmt::print("{}", summary.get<std::string>());
  return 0;
}

int bench(const Arguments& arguments) {
  Folder folder(arguments);
  const host::Subject subject = folder.subject("gpu", {"opt"});
  if (!subject.inputs && subject.shapes.empty() && host::has_dynamic_inputs(folder.model().proto.graph())) {
    note("warning: the model's shapes are dynamic, so small ones are timed; give --input, or build with --opt-shapes");
  }
  const Json rows = host::bench(subject);
  fmt::print("{}", arguments.json ? dump(rows, 2) + "\n" : report::bench_text(rows));
  return 0;
}

}  // namespace plugsmith::cli
