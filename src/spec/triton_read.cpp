#include "base/text.h"
#include "spec/shapes.h"
#include "spec/triton.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

using ArgumentKind = TritonArgument::Kind;

class LaunchReader {
 public:
  explicit LaunchReader(Spec& spec) : spec_(spec) {}

  TritonLaunch read(const Yaml& yaml) {
    yaml.map("a map with the keys kernel and grid").allow_keys({"kernel", "grid", "arguments", "zeroed"});
    TritonLaunch launch;
    const Yaml& kernel = yaml.require("kernel", "kernels.py:add");
    launch.place = kernel.place;
    std::tie(launch.file, launch.function) = read_function(kernel, spec_.file);
    launch.grid = read_grid(yaml.require("grid", "[ceil_div(N, BLOCK)]"));
    if (const Yaml* given = yaml.find("arguments")) {
      const Yaml arguments = mended(given->map("a map from the kernel's parameters to their values"));
      for (size_t index = 0; index < arguments.keys.size(); ++index) {
        launch.arguments.push_back(read_argument(arguments.keys[index], arguments.items[index]));
      }
    }
    add_namesakes(launch.arguments);
    if (const Yaml* zeroed = yaml.find("zeroed")) {
      for (const Yaml& name : zeroed->list("a list of outputs and buffers")) {
        if (find_memory(spec_, name.text) == nullptr || find_named(spec_.inputs, name.text) != nullptr) {
          throw name.error("expected the name of an output or a workspace buffer, but found {}", name.found());
        }
        launch.zeroed.push_back(name.text);
      }
    }
    return launch;
  }

 private:
  std::vector<Yaml> read_grid(const Yaml& yaml) {
    std::vector<Yaml> grid = yaml.kind == Yaml::Kind::kList ? listed_formulas(yaml) : std::vector{yaml};
    if (grid.empty() || grid.size() > 3) {
      throw yaml.error("a grid has 1 to 3 extents, but this has {}", grid.size());
    }
    for (const Yaml& extent : grid) {
      parse_formula(extent).for_each_name([&](const Formula& named) {
        if (Parameter* attribute = find_named(spec_.attributes, named.name)) {
          use_attribute(*attribute, named, extent);
        }
      });
    }
    return grid;
  }

  TritonArgument read_argument(const Yaml& key, const Yaml& yaml) {
    TritonArgument argument{key.text, key.place};
    if (yaml.kind == Yaml::Kind::kNull) {
      return argument;
    }
    if (yaml.kind == Yaml::Kind::kMap) {
      read_constant(mended(yaml), argument);
      return argument;
    }
    const std::string& text = yaml.scalar("a tensor, a number or a formula");
    const std::string word = lower_case(text);
    if (find_memory(spec_, text) != nullptr || is_real_attribute(text)) {
      argument.kind = is_real_attribute(text) ? ArgumentKind::kReal : ArgumentKind::kPointer;
      argument.member = text;
    } else if (word == "true" || word == "false") {
      argument.literal = word == "true";
    } else if (const auto integer = parse_integer(text)) {
      argument.literal = *integer;
    } else if (const auto real = parse_real(text); real && !is_known_at_run_time(spec_, text)) {
      argument.literal = {{"real", fmt::format("{}", *real)}};  // JSON has no infinity.
    } else {
      argument.kind = ArgumentKind::kInteger;
      argument.formula = read_formula(yaml);
    }
    return argument;
  }

  void read_constant(const Yaml& yaml, TritonArgument& argument) {
    yaml.allow_keys({"text", "at_least", "equals", "one_of"});
    if (const Yaml* text = yaml.find("text")) {
      argument.literal = text->scalar("text");
      return;
    }
    const Yaml* exact = yaml.find("equals");
    argument.kind = exact != nullptr ? ArgumentKind::kEquals : ArgumentKind::kAtLeast;
    argument.formula = read_formula(exact != nullptr ? *exact : yaml.require("at_least", "N"));
    for (const Yaml& item : yaml.require("one_of", "[256, 1024, 4096]").list("a list of integers")) {
      const auto value = parse_integer(item.scalar("an integer"));
      if (!value) {
        throw item.error("expected an integer, but found {}", item.found());
      }
      argument.values.push_back(*value);
    }
    if (argument.values.empty()) {
      throw yaml.error("one_of needs at least one value to compile the kernel for");
    }
    std::ranges::sort(argument.values);
  }

  Formula read_formula(const Yaml& yaml) {
    Formula formula = parse_formula(yaml);
    formula.for_each_name([&](const Formula& named) {
      if (Parameter* attribute = find_named(spec_.attributes, named.name)) {
        use_attribute(*attribute, named, yaml);
      } else if (!is_known_at_run_time(spec_, named.name) || named.index) {
        throw yaml.error("expected a tensor, an attribute, an extent or a tensor's NAME_size, but found {}; {}",
                         quote(named.name), suggestion(named.name, all_names()));
      }
    });
    return formula;
  }

  bool is_real_attribute(const std::string& name) const {
    const Parameter* attribute = find_named(spec_.attributes, name);
    return attribute != nullptr && std::holds_alternative<float>(attribute->value);
  }

  /// All that can stand alone as an argument.
  std::vector<std::string> all_names() const {
    std::vector<std::string> names;
    const auto add = [&](const auto& items) { std::ranges::transform(items, std::back_inserter(names), &Named::name); };
    add(spec_.inputs);
    add(spec_.outputs);
    add(spec_.workspace);
    add(spec_.counts);
    add(spec_.symbols);
    for (const Parameter& attribute : spec_.attributes) {
      if (!attribute.datatype.ends_with("[]") && !std::holds_alternative<std::string>(attribute.value)) {
        names.push_back(attribute.name);
      }
    }
    return names;
  }

  /// A parameter that has the name of a tensor, an extent or an attribute needs no entry.
  void add_namesakes(std::vector<TritonArgument>& arguments) const {
    for (const std::string& name : all_names()) {
      if (std::ranges::count(arguments, name, &TritonArgument::name) > 0) {
        continue;
      }
      if (find_memory(spec_, name) != nullptr) {
        arguments.push_back({name, "", ArgumentKind::kPointer, name});
      } else if (is_real_attribute(name)) {
        arguments.push_back({name, "", ArgumentKind::kReal, name});
      } else {
        arguments.push_back({name, "", ArgumentKind::kInteger, "", {Formula::Kind::kName, 0, name}});
      }
    }
  }

  Spec& spec_;
};

}  // namespace

const Named* find_memory(const Spec& spec, const std::string& name) {
  for (const std::vector<Tensor>* tensors : {&spec.inputs, &spec.outputs, &spec.workspace}) {
    if (const Tensor* tensor = find_named(*tensors, name)) {
      return tensor;
    }
  }
  return find_named(spec.counts, name);
}

const Named* find_sized(const Spec& spec, const std::string& name) {
  constexpr std::string_view kSuffix = "_size";
  return name.ends_with(kSuffix) ? find_memory(spec, name.substr(0, name.size() - kSuffix.size())) : nullptr;
}

bool is_known_at_run_time(const Spec& spec, const std::string& name) {
  return find_named(spec.attributes, name) != nullptr || find_named(spec.symbols, name) != nullptr ||
         find_sized(spec, name) != nullptr;
}

void read_triton(const Yaml& yaml, Spec& spec) {
  for (const Yaml& launch : yaml.kind == Yaml::Kind::kList ? yaml.items : std::vector{yaml}) {
    spec.triton.push_back(LaunchReader(spec).read(launch));
  }
  if (spec.triton.empty()) {
    throw yaml.error("expected at least one launch, with its kernel and grid");
  }
  if (spec.needs_shape_function() || !spec.definition.empty()) {
    throw yaml.error("an operator in Triton has no definition, and a formula for each extent of its outputs; {}",
                     spec.definition.empty() ? "replace each -1" : "remove one of the two");
  }
}

}  // namespace plugsmith::spec
