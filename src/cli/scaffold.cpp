// The commands that write specs and scaffolds: extract and new.
#include "cli/scaffold.h"

#include "base/text.h"
#include "cli/commands.h"
#include "pipeline/devices.h"
#include "pipeline/extract.h"
#include "pipeline/specs.h"

namespace plugsmith::cli {

bool write_spec(const fs::path& path, const std::vector<std::string>& operators) {
  const std::string text = fmt::format("{}", fmt::join(operators, "\n"));
  if (operators.empty()) {
    fmt::print("No operator of this model needs a spec, so none was written.\n");
    return false;
  }
  if (fs::exists(path) && (!fs::is_regular_file(path) || (fs::file_size(path) > 0 && read_file(path) != text))) {
    throw Error("{} is there already, and may have your edits; remove it, or choose another name", path.string());
  }
  replace_file(path, [&](const fs::path& partial) { write_file(partial, text); });
  fmt::print("Wrote {}, with {}.\n{}", path.string(), count_of(operators.size(), "operator"),
             text.find(spec::kUnknownMark) != std::string::npos
                 ? fmt::format("Fill in each {}: the model does not tell those.\n", spec::kUnknownMark)
                 : "");
  return true;
}

void print_kernels(const std::map<fs::path, bool>& kernels) {
  for (const auto& [path, is_new] : kernels) {
    fmt::print("{} {}\n", is_new ? "Write the kernel in" : "Updated the generated files, and kept", path.string());
  }
}

int extract(const Arguments& arguments) {
  const std::set<std::string>& named = arguments.build.plan.selection.op_types;
  const pipeline::NodeTest needs_spec = pipeline::nodes_that_need_specs(arguments.subject, arguments);
  const auto is_wanted = [&](const model::Site& site) {
    return named.contains(site.node->op_type()) || needs_spec(site);
  };
  if (write_spec(arguments.output, pipeline::extract(arguments.subject, named, is_wanted))) {
    fmt::print("Next: plugsmith new {} -o {}\n", shell_word(arguments.output),
               shell_word((fs::path(arguments.output).parent_path() / "kernels").string()));
  }
  return 0;
}

int scaffold(const Arguments& arguments) {
  const pipeline::GivenSpecs given({arguments.subject});
  const spec::Specs specs = given.with_kernels();
  if (specs.empty()) {
    fmt::print(
        "Each operator has a definition or Triton kernels, so `plugsmith build MODEL --spec {}` needs no more.\n",
        shell_word(arguments.subject));
    return 0;
  }
  print_kernels(project::write_scaffold(arguments.output, specs, {target_of(arguments)}));
  const fs::path home = fs::canonical(specs[0]->file).parent_path();
  const fs::path folder = fs::canonical(arguments.output);
  fmt::print("Test it with\n  plugsmith check {}\nand use it with\n  plugsmith build MODEL -o out --spec {}\n",
             shell_word(arguments.output),
             shell_word(folder == home || folder.parent_path() == home ? arguments.subject : arguments.output));
  return 0;
}

}  // namespace plugsmith::cli
