// `extract` and `new` for tpg's users: its flags, its form of specs, and its folders.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/scaffold.h"
#include "pipeline/devices.h"
#include "pipeline/extract.h"
#include "pipeline/specs.h"
#include "spec/print.h"
#include "target/operators.h"

namespace plugsmith::cli {
namespace {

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

int tpg_extract(const Arguments& arguments) {
  const target::Target target = target::Target::parse(arguments.tpg.release);
  std::set<std::string> named;
  for (const std::string& word : split(arguments.tpg.custom_operators, ',')) {
    named.insert(trimmed(word));
  }
  named.erase("");
  std::map<std::string, spec::TpgHints> hints = tpg_hints(arguments.tpg);
  std::set<std::string> mentioned = named;
  for (const auto& [op_type, hint] : hints) {
    mentioned.insert(op_type);
  }
  const auto is_wanted = [&](const model::Site& site) {
    const std::string& op_type = site.node->op_type();
    return named.empty() ? target.lacks(target::importer_since(op_type).value_or(target::kNever))
                         : named.contains(op_type);
  };
  const auto print = [&](const spec::Uses& uses) {
    return spec::extract_tpg_spec(uses, hints[uses[0]->node->op_type()]);
  };
  write_spec(arguments.output, pipeline::extract(arguments.subject, mentioned, is_wanted, print));
  return 0;
}

int tpg_generate(const Arguments& arguments) {
  const target::Target target = tpg_target(arguments);
  for (const auto& spec : pipeline::GivenSpecs({arguments.subject}).with_kernels()) {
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
