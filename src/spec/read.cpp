#include "spec/read.h"

#include <set>

#include "base/text.h"
#include "compiler/print/code.h"
#include "operator/plugin_node.h"
#include "plugsmith/tensorrt/layouts.h"
#include "plugsmith/tensorrt/plugin.h"
#include "plugsmith/user/operator.h"
#include "spec/shapes.h"
#include "spec/triton.h"
#include "spec/values.h"

namespace plugsmith::spec {
namespace {

constexpr size_t kMostTensors = 30;  // Of each kind
constexpr size_t kLongestName = 200;

std::string folder_for(const std::string& name) {
  std::string folder;
  const std::string plain = plain_name(name);
  for (size_t at = 0; at < plain.size(); ++at) {
    folder += at > 0 && std::isupper(plain[at]) != 0 && std::islower(plain[at - 1]) != 0 ? "_" : "";
    folder += plain[at];
  }
  return lower_case(folder) + "_op";
}

const std::string& read_name(const Yaml& key) {
  if (key.text.empty() || key.text.size() > kLongestName || key.text.find('\0') != std::string::npos) {
    throw key.error("expected a name of 1 to {} characters, but found {}", kLongestName, key.found());
  }
  return key.text;
}

std::vector<Parameter> read_attributes(const Yaml& yaml) {
  std::vector<Parameter> attributes;
  for (size_t index = 0; index < yaml.map("a map from names to attributes").keys.size(); ++index) {
    const std::string& name = read_name(yaml.keys[index]);
    if (name == tensorrt::kScratchField || name == tensorrt::kFormatField || name == UserOperator::kAbsentField) {
      throw yaml.keys[index].error("plugsmith needs the name {} itself; rename the attribute", quote(name));
    }
    if (!op::is_key_attribute(name)) {  // They are TensorRT's, but tpg lists them.
      attributes.emplace_back(read_parameter(yaml.items[index])).name = name;
    }
  }
  return attributes;
}

std::vector<Tensor> read_tensors(const Yaml& yaml, const std::vector<std::string>& keys) {
  std::vector<Tensor> tensors(yaml.map("a map from names to tensors, such as x: {shape: [N, 3]}").keys.size());
  if (tensors.size() > kMostTensors) {
    throw yaml.error("there may be {} of these, but there are {}", kMostTensors, tensors.size());
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    const Yaml& own = yaml.items[index].map("a map such as {shape: [N, 3]}");
    own.allow_keys(keys);
    tensors[index].name = read_name(yaml.keys[index]);
    tensors[index].is_optional = own.find("optional") != nullptr && own.find("optional")->flag();
    if (keys.back() == "datatype") {
      const Yaml& type = own.require("datatype", "float32");
      tensors[index].element = read_element(type, type.scalar("a type"));
    }
  }
  return tensors;
}

void check_combination(const Combination& combination, const Yaml& yaml, const Spec& spec) {
  if (combination.size() != spec.inputs.size() + spec.outputs.size()) {
    throw yaml.error("expected a type for each of {} and {}, but found {}", count_of(spec.inputs.size(), "input"),
                     count_of(spec.outputs.size(), "output"), count_of(combination.size(), "type"));
  }
  for (size_t index = 0; index < combination.size(); ++index) {
    const Tensor& tensor = index < spec.inputs.size() ? spec.inputs[index] : spec.outputs[index - spec.inputs.size()];
    const tensorrt::Layout& layout = tensorrt::layout_of(combination[index].format);
    if (layout.axes > 0 && (tensor.view_rank() < layout.axes || tensor.has(Extent::Kind::kCounted))) {
      throw yaml.error("{} needs {} axes that do not depend on data, but {} is {}; use LINEAR", layout.name,
                       layout.axes, quote(tensor.name), escape(tensor.rule));
    }
  }
  for (const Count& count : spec.counts) {
    const auto output = static_cast<size_t>(count.output);
    if (output < spec.outputs.size() &&
        (spec.outputs[output].view_rank() != 0 ||
         combination[spec.inputs.size() + output].element != onnx::TensorProto::INT32)) {
      throw yaml.error("the output {} is a count, so it must be int32 and have the shape []", quote(count.name));
    }
  }
}

/// Tensors keep their own names where they can.
void name_in_cpp(Spec& spec, bool has_tactics) {
  std::set<std::string> used = {"stream", "Arguments", "Attributes", "Extents", "Sizes", "BFloat16",     "Dim",
                                "Half",   "List",      "Shape",      "Stream",  "View",  "FormattedView"};
  if (has_tactics) {
    used.insert("tactic");
  }
  const auto name_all = [&](auto& items) {
    for (Named& item : items) {
      item.identifier = claim_name(used, plain_name(item.name), is_reserved_in_cpp);
    }
  };
  name_all(spec.inputs);
  name_all(spec.outputs);
  name_all(spec.attributes);
  name_all(spec.workspace);
  name_all(spec.counts);
  name_all(spec.symbols);
}

void read_files(const Yaml& yaml, Spec& spec) {
  if (const Yaml* reference = yaml.find("reference")) {
    std::tie(spec.reference, spec.function) = read_function(*reference, spec.file);
  }
  if (const Yaml* definition = yaml.find("definition")) {
    spec.definition = spec.file.parent_path() / definition->scalar("the path of an ONNX file");
  }
  if (const Yaml* triton = yaml.find("triton")) {
    read_triton(*triton, spec);
  }
}

Spec read_operator(const Yaml& key, const Yaml& yaml, const fs::path& file) {
  if (key.text == "inputs" || key.text == "outputs" || key.text == "attributes") {
    throw key.error("expected an operator's name, but found {}; indent it under one", key.found());
  }
  yaml.map("an operator's inputs, outputs and support_format_combination")
      .allow_keys({"attributes", "inputs", "outputs", "support_format_combination", "workspace", "reference",
                   "definition", "triton", "plugin_type"});
  Spec spec;
  spec.name = read_name(key);
  spec.folder = folder_for(spec.name);
  spec.file = file;
  spec.place = key.place;
  if (const Yaml* type = yaml.find("plugin_type")) {
    const std::string word = lower_case(type->scalar("a plugin type"));
    spec.is_batched = word == "ipluginv2ioext";
    spec.is_tpg = spec.is_batched || word == "ipluginv2dynamicext";
    if (!spec.is_tpg) {
      throw type->error("there is no plugin type {}, and none is needed; {}", type->found(),
                        suggestion(type->text, {"IPluginV2DynamicExt", "IPluginV2IOExt"}));
    }
  }
  const Yaml none;
  const auto section = [&](const char* name) -> const Yaml& {
    return yaml.find(name) != nullptr ? *yaml.find(name) : none;
  };
  spec.attributes = read_attributes(section("attributes"));
  spec.inputs = read_tensors(yaml.require("inputs", "{x: {shape: [N, 3]}}"), {"shape", "optional", "range"});
  spec.outputs = read_tensors(yaml.require("outputs", "{y: {shape: [N, 3]}}"), {"shape"});
  spec.workspace = read_tensors(section("workspace"), {"shape", "datatype"});
  if (spec.outputs.empty() || spec.outputs.size() + spec.workspace.size() > WorkspacePlan::kMaxBuffers) {
    throw yaml.error("an operator needs an output, and may have {} outputs and buffers in all",
                     WorkspacePlan::kMaxBuffers);
  }
  read_shapes(yaml, spec);
  const Yaml& combinations = yaml.require("support_format_combination", "[float32+float32]");
  for (const Yaml& item : combinations.list("a list such as [float32+float32, float16+float16]")) {
    check_combination(spec.combinations.emplace_back(read_combination(item)), item, spec);
  }
  if (spec.combinations.empty()) {
    throw combinations.error("expected at least one combination of types, such as float32+float32");
  }
  name_in_cpp(spec, yaml.find("triton") != nullptr);
  read_files(yaml, spec);
  return spec;
}

void add_spec(Specs& specs, std::shared_ptr<const Spec> spec) {
  for (const auto& other : specs) {
    if (other->folder == spec->folder || other->plugin_name() == spec->plugin_name()) {
      throw Error("{}: {} cannot be told from {}, at {}; remove or rename one", spec->place, quote(spec->name),
                  quote(other->name), other->place);
    }
  }
  specs.push_back(std::move(spec));
}

}  // namespace

Specs parse_specs(std::string text, const fs::path& file) {
  Specs specs;
  for (const Yaml& document : parse_yaml(std::move(text), file.string())) {
    for (size_t index = 0; index < document.map("a map from operators' names to their specs").keys.size(); ++index) {
      add_spec(specs, std::make_shared<Spec>(read_operator(document.keys[index], document.items[index], file)));
    }
  }
  if (specs.empty()) {
    throw Error("{}:1:1: expected an operator, but there is none; `plugsmith extract` writes a spec", file.string());
  }
  return specs;
}

Specs read_specs(const std::vector<fs::path>& files) {
  Specs specs;
  for (const fs::path& file : files) {
    const bool is_huge = fs::is_regular_file(file) && fs::file_size(file) > kMostSpecBytes;
    for (auto& spec : parse_specs(is_huge ? File::open(file).read(0, kMostSpecBytes + 1) : read_file(file), file)) {
      std::vector<fs::path> named_files = {spec->reference, spec->definition};
      std::ranges::transform(spec->triton, std::back_inserter(named_files), &TritonLaunch::file);
      for (const fs::path& named : named_files) {
        if (!named.empty() && !fs::is_regular_file(named)) {
          throw Error("{}: {} names {}, but there is no such file; paths start from the spec's folder", spec->place,
                      quote(spec->name), quote(named.string()));
        }
      }
      add_spec(specs, std::move(spec));
    }
  }
  return specs;
}

}  // namespace plugsmith::spec
