// The commands that write specs and scaffolds: extract and new, and the same two for tpg's users.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/devices.h"
#include "cli/specs.h"
#include "spec/apply.h"
#include "spec/extract.h"
#include "spec/print.h"
#include "target/operators.h"

namespace plugsmith::cli {
namespace {

/// Gives whether there was anything to write.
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

std::map<std::string, spec::TpgHints> tpg_hints(const TpgArguments& arguments) {
  std::map<std::string, spec::TpgHints> hints;
  for (const std::string& text : arguments.io_tensors) {
    const std::vector<std::string> parts = split(text, ':');
    if (parts.size() != 3) {
      throw Error("--io_tensors: expected OP:INPUT,INPUT:OUTPUT, such as Add2:1x3,1x3:1x3, but got {}", quote(text));
    }
    hints[parts[0]].inputs = split(parts[1], ',');
    hints[parts[0]].outputs = split(parts[2], ',');
  }
  for (const std::string& text : arguments.format_combinations) {
    const size_t colon = text.find(':');
    if (colon == std::string::npos) {
      throw Error("--format_combinations: expected OP:TYPES,TYPES, such as Add2:float32+float32, but got {}",
                  quote(text));
    }
    hints[text.substr(0, colon)].combinations = split(text.substr(colon + 1), ',');
  }
  return hints;
}

/// tpg's name for a plugin's folder: the operator's in title case, and its interface.
std::string tpg_name(const spec::Spec& spec) {
  std::string name;
  bool is_in_word = false;
  for (const unsigned char letter : spec.name) {
    if (std::isalnum(letter) != 0 || letter == '_') {
      name += static_cast<char>(is_in_word ? std::tolower(letter) : std::toupper(letter));
    }
    is_in_word = std::isalpha(letter) != 0;
  }
  return name + (spec.is_batched ? "IPluginV2IOExt" : "IPluginV2DynamicExt");
}

/// tpg is told where TensorRT is, which says whether that is release 8.
target::Target tpg_target(const Arguments& arguments) {
  const fs::path header = fs::path(arguments.tpg.include_folder) / "NvInferVersion.h";
  const bool is_8 = fs::exists(fs::path(arguments.tpg.library_folder) / "libnvinfer.so.8") ||
                    (fs::is_regular_file(header) && read_file(header).find("NV_TENSORRT_MAJOR 8") != std::string::npos);
  return is_8 && arguments.tensorrt == "any" ? target::Target::parse("8.0") : target_of(arguments);
}

}  // namespace

int extract(const Arguments& arguments) {
  model::Model model = model::load(arguments.subject);
  const plan::Selection selection = selection_of(arguments);
  plan::check_selection(model.proto, selection);
  const auto analysis = spec::analyse_flat(model);
  std::set<std::pair<std::string, std::string>> wanted;
  for (const plan::Need& need :
       plan::make_plan(model, {selection.target, selection.served, {}, {}}).with(plan::Remedy::kNone)) {
    need.wants_spec ? void(wanted.emplace(need.domain, need.op_type))
                    : note(fmt::format("warning: no spec can help {}: {}", need.place, need.advice));
  }
  std::vector<std::string> operators;
  for (const spec::Uses& uses : spec::find_uses(*analysis, [&](const model::Site& site) {
         return wanted.contains({site.node->domain(), site.node->op_type()}) ||
                std::ranges::count(arguments.op_types, site.node->op_type()) > 0;
       })) {
    operators.push_back(spec::extract_spec(uses));
  }
  if (write_spec(arguments.output, operators)) {
    fmt::print("Next: plugsmith new {} -o {}\n", shell_word(arguments.output),
               shell_word((fs::path(arguments.output).parent_path() / "kernels").string()));
  }
  return 0;
}

int scaffold(const Arguments& arguments) {
  const GivenSpecs given({arguments.subject});
  const spec::Specs specs = given.with_kernels();
  if (specs.empty()) {
    fmt::print("Each operator has a definition, from which `plugsmith build MODEL --spec {}` writes its kernel.\n",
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

int tpg_extract(const Arguments& arguments) {
  model::Model model = model::load(arguments.subject);
  const target::Target target = target::Target::parse(arguments.tpg.release);
  std::vector<std::string> named = split(arguments.tpg.custom_operators, ',');
  std::ranges::transform(named, named.begin(), trimmed);
  std::erase(named, "");
  std::map<std::string, spec::TpgHints> hints = tpg_hints(arguments.tpg);
  std::vector<std::string> mentioned = named;
  std::ranges::transform(hints, std::back_inserter(mentioned), [](const auto& entry) { return entry.first; });
  plan::check_selection(model.proto, {target, {}, mentioned, {}});

  const auto analysis = spec::analyse_flat(model);
  std::vector<std::string> operators;
  for (const spec::Uses& uses : spec::find_uses(*analysis, [&](const model::Site& site) {
         const std::string& op_type = site.node->op_type();
         return named.empty() ? target.lacks(target::importer_since(op_type).value_or(target::kNever))
                              : std::ranges::count(named, op_type) > 0;
       })) {
    operators.push_back(spec::extract_tpg_spec(uses, hints[uses[0]->node->op_type()]));
  }
  write_spec(arguments.output, operators);
  return 0;
}

int tpg_generate(const Arguments& arguments) {
  const target::Target target = tpg_target(arguments);
  for (const auto& spec : GivenSpecs({arguments.subject}).with_kernels()) {
    const std::string name = tpg_name(*spec);
    const fs::path folder = (fs::path(arguments.output.empty() ? "." : arguments.output) / name).lexically_normal();
    const auto kernels =
        project::write_scaffold(folder, {spec}, {target, name, name + ".cu", !arguments.tpg.has_no_makefile});
    print_kernels(kernels);
    if (arguments.tpg.prints) {
      fmt::print("{}\n{}\n", spec::print_operator(*spec, "").at(spec->folder + "/arguments.h"),
                 read_file(kernels.begin()->first));
    }
  }
  fmt::print("The libraries are for TensorRT {}; --trt chooses.\n", target.is_legacy() ? "8" : "10 and 11");
  return 0;
}

}  // namespace plugsmith::cli
