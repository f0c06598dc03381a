#include "base/text.h"
#include "spec/interface.h"
#include "spec/print.h"
#include "spec/triton.h"

namespace plugsmith::spec {
namespace {

using compiler::Code;

const std::map<std::string, std::string> kScalarTypes = {{"i32", "int32_t"},  {"i64", "int64_t"}, {"u32", "uint32_t"},
                                                         {"u64", "uint64_t"}, {"fp32", "float"},  {"fp64", "double"}};

/// One launch's function in launches.cuh, and its tables in variants.cpp.
class LaunchPrinter {
 public:
  LaunchPrinter(const Spec& spec, const TritonLaunch& launch, const CompiledLaunch& compiled, std::string name)
      : spec_(spec), interface_(spec), launch_(launch), compiled_(compiled), name_(std::move(name)) {}

  Code declarations() const {
    Code code;
    for (const Combination& combination : interface_.distinct_combinations()) {
      code.line("{};", table_signature(combination));
    }
    return code;
  }

  Code function() const {
    const std::string types = fmt::format("{}", fmt::join(interface_.parameters(), ", "));
    Code code;
    code.line("template <class {}>", fmt::join(interface_.parameters(), ", class "))
        .line("Status launch_{}(const Arguments<{}>& args) {{", name_, types);
    for (const std::string& name : zeroed()) {
      code.line("PLUGSMITH_TRY(clear(args.{}, args.stream));", find_memory(spec_, name)->identifier);
    }
    code.line("triton::Parameters parameters;");
    for (const Json& parameter : description().at("parameters")) {
      code.line("{};", addition_of(parameter));
    }
    code.blank().line("triton::Kernel& kernel = kernel_{}(triton::Types<{}>());", name_, types).add(selection());
    std::vector<std::string> grid(3, "1");
    std::ranges::transform(launch_.grid, grid.begin(), [&](const Yaml& extent) { return grid_extent(extent); });
    code.line("const std::array<Dim, 3> grid = {{{}}};", fmt::join(grid, ", "));
    return code.line("return kernel.launch(*variant, grid, parameters, args.stream);").line("}}").blank();
  }

  Code tables() const {
    Code code;
    const std::vector<Combination> combinations = interface_.distinct_combinations();
    for (size_t combination = 0; combination < combinations.size(); ++combination) {
      code.line("{} {{", table_signature(combinations[combination]));
      code.line("// Architecture, configuration, whether it is aligned, threads, shared bytes, {{{}}}",
                fmt::join(constant_names(), ", "));
      code.line("static triton::Kernel kernel({}, {}, {{", cpp_literal(description().at("symbol").get<std::string>()),
                configs());
      for (size_t index = 0; index < compiled_.cubins.size(); ++index) {
        if (const Json& one = description().at("variants").at(index); one.at("combination") == combination) {
          code.line("{{{}, {}, {}, {}, {}, {{{}}}, cubin_{}_{}}},", dump(one.at("architecture")),
                    dump(one.at("config")), dump(one.at("is_aligned")), dump(one.at("threads")),
                    dump(one.at("shared_bytes")), fmt::join(one.at("constants").get<std::vector<int64_t>>(), ", "),
                    name_, index);
        }
      }
      code.line("}});").line("return kernel;").line("}}").blank();
    }
    return code;
  }

  std::string cubins() const {
    constexpr size_t kBytesInLine = 28;
    std::string text;
    for (size_t index = 0; index < compiled_.cubins.size(); ++index) {
      const std::string_view cubin = compiled_.cubins[index];
      text += fmt::format("alignas(8) static const char cubin_{}_{}[] =", name_, index);
      for (size_t at = 0; at < cubin.size(); at += kBytesInLine) {
        text += "\n    " + cpp_literal(cubin.substr(at, kBytesInLine));
      }
      text += ";\n\n";
    }
    return text;
  }

  int configs() const { return description().at("configs"); }

 private:
  const Json& description() const { return compiled_.description; }
  std::vector<std::string> constant_names() const { return description().at("constants"); }

  const TritonArgument& argument(const std::string& name) const {
    return *std::ranges::find(launch_.arguments, name, &TritonArgument::name);
  }

  std::string table_signature(const Combination& combination) const {
    return fmt::format("triton::Kernel& kernel_{}(triton::Types<{}>)", name_,
                       fmt::join(interface_.arguments(combination), ", "));
  }

  /// Those of the spec, and those that the autotuner resets.
  std::set<std::string> zeroed() const {
    std::set<std::string> names(launch_.zeroed.begin(), launch_.zeroed.end());
    for (const std::string name : description().at("zeroed")) {
      names.insert(argument(name).member);
    }
    return names;
  }

  std::string text_of(const Formula& formula) const {
    return formula.print([&](const Formula& named) {
      if (const Parameter* attribute = find_named(spec_.attributes, named.name)) {
        return named.index ? fmt::format("Dim(args.{}.all->at({}))", attribute->identifier, *named.index)
                           : fmt::format("Dim(args.{})", attribute->identifier);
      }
      if (const Symbol* symbol = find_named(spec_.symbols, named.name)) {
        return fmt::format("Dim(args.{})", symbol->identifier);
      }
      if (const Named* tensor = find_sized(spec_, named.name)) {
        return fmt::format("Dim(args.{}.size())", tensor->identifier);
      }
      return fmt::format("Dim(variant->constants[{}])", constant_index(named.name));
    });
  }

  size_t constant_index(const std::string& name) const {
    const std::vector<std::string> names = constant_names();
    return std::ranges::find(names, name) - names.begin();
  }

  std::string addition_of(const Json& parameter) const {
    const std::string name = parameter.at("name");
    const std::string is_specialized = dump(parameter.at("is_specialized"));
    const TritonArgument& given = argument(name);
    if (given.kind == TritonArgument::Kind::kPointer) {
      return fmt::format("parameters.add_pointer(data_of(args.{}), {})", find_memory(spec_, given.member)->identifier,
                         is_specialized);
    }
    const std::string& type = kScalarTypes.at(parameter.at("type"));
    if (given.kind == TritonArgument::Kind::kReal) {
      return fmt::format("parameters.add<{}>(args.{})", type, find_named(spec_.attributes, given.member)->identifier);
    }
    if (parameter.contains("literal")) {
      return fmt::format("parameters.add<{}>({})", type, parameter["literal"].get<std::string>());
    }
    if (type == "float" || type == "double") {
      return fmt::format("parameters.add<{}>(Dim({}).value())", type, text_of(given.formula));
    }
    return fmt::format("PLUGSMITH_TRY(parameters.add_integer<{}>({}, {}, {}))", type, cpp_literal(name),
                       text_of(given.formula), is_specialized);
  }

  Code selection() const {
    std::vector<std::string> conditions;
    std::vector<std::string> needs;
    for (const TritonArgument& one : launch_.arguments) {
      if (!one.values.empty()) {
        const char* sign = one.kind == TritonArgument::Kind::kEquals ? "==" : ">=";
        conditions.push_back(
            fmt::format("constants[{}] {} Dim({}).value()", constant_index(one.name), sign, text_of(one.formula)));
        needs.push_back(fmt::format("{} {} {}", one.name, sign,
                                    one.formula.print([](const Formula& named) { return named.name; })));
      }
    }
    Code code;
    code.line("const auto suits = [&]([[maybe_unused]] const std::vector<int64_t>& constants) {{")
        .line("return {};", conditions.empty() ? "true" : fmt::format("{}", fmt::join(conditions, " && ")))
        .line("}};");
    return code.line("const triton::Variant* variant = nullptr;")
        .line("PLUGSMITH_TRY(kernel.select(args.tactic, parameters, suits, {}, variant));",
              cpp_literal(fmt::format("{}", fmt::join(needs, " and "))));
  }

  std::string grid_extent(const Yaml& extent) const {
    Formula formula = parse_formula(extent);
    formula.for_each_name([&](const Formula& named) {
      const std::vector<std::string> names = constant_names();
      if (!is_known_at_run_time(spec_, named.name) && constant_index(named.name) == names.size()) {
        throw extent.error("{} is no extent, attribute or NAME_size, and no integer constant of the kernel; {}",
                           quote(named.name), suggestion(named.name, names));
      }
    });
    return text_of(formula);
  }

  const Spec& spec_;
  Interface interface_;
  const TritonLaunch& launch_;
  const CompiledLaunch& compiled_;
  std::string name_;
};

}  // namespace

std::map<std::string, std::string> print_triton(const Spec& spec, const std::vector<CompiledLaunch>& compiled) {
  const std::vector<std::string> types = Interface(spec).parameters();
  Code header;
  header.line("// The variants of the Triton kernels of {}. Generated by plugsmith.", quote(spec.name))
      .line("#pragma once")
      .blank()
      .line("#include \"plugsmith/user/triton.h\"");
  Code launches;
  launches.line("// Launches the Triton kernels of {}. Generated by plugsmith from its spec.", quote(spec.name))
      .line("#pragma once")
      .blank()
      .line("#include \"{}/arguments.h\"", spec.folder)
      .line("#include \"{}/variants.h\"", spec.folder);
  for (Code* code : {&header, &launches}) {
    code->blank().line("namespace plugsmith::{} {{", spec.folder).blank();
  }

  Code tables;
  Code calls;
  std::string cubins;
  std::set<std::string> names;
  int tactics = 0;
  for (size_t index = 0; index < compiled.size(); ++index) {
    const std::string name = claim_name(names, plain_name(spec.triton[index].function));
    const LaunchPrinter printer(spec, spec.triton[index], compiled[index], name);
    header.add(printer.declarations());
    launches.add(printer.function());
    calls.line("PLUGSMITH_TRY(launch_{}(args));", name);
    tables.add(printer.tables());
    cubins += printer.cubins();
    tactics = std::max(tactics, printer.configs());
  }
  launches.line("template <class {}>", fmt::join(types, ", class "))
      .line("Status enqueue(const Arguments<{}>& args) {{", fmt::join(types, ", "))
      .add(calls)
      .line("return {{}};")
      .line("}}");
  for (Code* code : {&header, &launches, &tables}) {
    code->blank().line("}}  // namespace plugsmith::{}", spec.folder);
  }

  std::map<std::string, std::string> files = print_operator(spec, spec.folder + "/launches.cuh", tactics);
  files[spec.folder + "/variants.h"] = header.text();
  files[spec.folder + "/launches.cuh"] = launches.text();
  files[spec.folder + "/variants.cpp"] = fmt::format(
      "// The cubins that Triton made. Generated by plugsmith.\n#include \"{0}/variants.h\"\n\n"
      "namespace plugsmith::{0} {{\n\n{1}{2}",
      spec.folder, cubins, tables.text());
  return files;
}

}  // namespace plugsmith::spec
