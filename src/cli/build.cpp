// The commands that start from a model: scan and build.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "pipeline/output_folder.h"
#include "pipeline/verdict.h"
#include "report/json.h"
#include "report/tensorrt.h"
#include "report/text.h"

namespace plugsmith::cli {

int scan(const Arguments& arguments) {
  const plan::Plan plan = pipeline::scan(arguments.subject, arguments);
  show(arguments.build.dump_plan ? plan.dump() : "", stderr);
  Json result = report::scan_json(plan);
  std::string text = report::scan_text(plan, arguments.subject);
  bool is_accepted = true;
  if (arguments.parser) {
    const Json& answer = result["parser"] = pipeline::ask_parser(arguments.subject, arguments, plan);
    is_accepted = answer["accepted"];
    text += report::parser_text(answer);
  } else {
    text += "These verdicts are from tables alone. `build` also asks TensorRT, if that is installed.\n";
  }
  show(arguments.json ? dump(result, 2) + "\n" : text);
  return !is_accepted || std::ranges::any_of(plan.diagnoses, &plan::Diagnosis::blocks) ? 1 : 0;
}

int build(const Arguments& arguments) {
  pipeline::BuildOptions how = arguments.build;
  how.asks_tensorrt = !arguments.check.no_engine;
  pipeline::OutputFolder folder(arguments.output, arguments, how);
  const pipeline::Built built = pipeline::build(arguments.subject, folder, arguments, how);
  const checks::Result& checked = built.checked;
  std::string text = report::plan_text(built.plan) + built.healing.text(built.plan.options, arguments.output) +
                     built.optimization.text() + report::check_text(checked);
  text +=
      folder.is_written()
          ? fmt::format("Wrote {}{}\n", arguments.output, checked.engine_file.empty() ? "" : " and " + arguments.engine)
          : fmt::format("Left {} as it was. `--no-engine` writes it without asking TensorRT.\n", arguments.output);
  text += built.status != 1 ? folder.usage(built.plan.options.target) : "";
  text += built.status == pipeline::kUnchecked ? report::unchecked_text(checked) : "";
  show(arguments.json ? dump(folder.report(), 2) + "\n" : text);
  return built.status;
}

}  // namespace plugsmith::cli
