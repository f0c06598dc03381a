#include "checks/oracle/references.h"

#include "base/text.h"
#include "checks/oracle/precise.h"
#include "model/cuts.h"
#include "operator/plugin_node.h"

namespace plugsmith::checks {

Arrays Reference::evaluate(const std::vector<std::string>& names, const Arrays& inputs, bool are_the_users,
                           Python& python) const {
  if (!original) {
    return values && are_the_users ? *values : Arrays();
  }
  model::Model model = *original;
  make_weights_unsigned(model, region_inference());
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  std::vector<std::string> fed;
  std::vector<const model::Array*> arrays;
  for (const auto& input : graph.input()) {
    if (inputs.contains(input.name())) {
      arrays.push_back(&inputs.at(fed.emplace_back(input.name())));
    }
  }
  graph.clear_input();
  graph.clear_output();
  std::set<std::string> known = model::computed_tensors(graph);
  for (const std::string& name : names) {
    if (!name.empty() && known.erase(name) > 0) {
      graph.add_output()->set_name(name);
    }
  }
  if (graph.output().empty()) {
    throw Error("--reference: expected a model that computes one of {}, but {} has no tensor of those names",
                quote_all(names), original->path.string());
  }
  Arrays expected;
  try {
    auto results =
        python.evaluate(model.proto, fed, arrays, runtime::Engine::kFirstThatWorks, model.path.parent_path());
    for (int index = 0; index < graph.output_size(); ++index) {
      expected[graph.output(index).name()] = std::move(results.at(index));
    }
  } catch (const Error& error) {
    throw Error("--reference: cannot run {} on these inputs: {}", original->path.string(), error.what());
  }
  return expected;
}

std::vector<std::string> output_names(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  std::ranges::transform(graph.output(), std::back_inserter(names), &onnx::ValueInfoProto::name);
  return names;
}

Arrays load_expected(const onnx::GraphProto& graph, const fs::path& file, Python& python) {
  const std::vector<std::string> outputs = output_names(graph);
  const std::set<std::string> known = model::computed_tensors(graph);
  Arrays expected;
  for (auto& [key, array] : python.load(file)) {
    std::string name = key.starts_with("out:") && !known.contains(key) ? key.substr(4) : key;
    if (key.empty() && outputs.size() == 1) {
      name = outputs[0];
    }
    const bool is_input =
        key.starts_with("in:") || std::ranges::count(graph.input(), key, &onnx::ValueInfoProto::name) > 0;
    if (!name.empty() && known.contains(name)) {
      expected[name] = std::move(array);
    } else if (!is_input) {
      throw Error("{}: the model computes no tensor {}; key the file by its outputs, {}", file.string(), quote(name),
                  quote_all(outputs));
    }
  }
  if (expected.empty()) {
    throw Error("{}: expected values for some of {}, but it has none", file.string(), quote_all(outputs));
  }
  return expected;
}

std::optional<Oracle> oracle_by_name(const onnx::NodeProto& node, const Arrays& expected, const std::string& name) {
  if (std::ranges::none_of(node.output(), [&](const std::string& output) { return expected.contains(output); })) {
    return std::nullopt;
  }
  return Oracle{name, [&node, &expected] {
                  std::vector<model::Array> outputs;
                  for (const std::string& output : node.output()) {
                    if (!output.empty()) {
                      outputs.push_back(expected.contains(output) ? expected.at(output) : model::Array());
                    }
                  }
                  return std::optional(outputs);
                }};
}

std::optional<Outputs> evaluate_node(const onnx::ModelProto& model, const onnx::NodeProto& node, const Sample& inputs,
                                     Python& python) {
  onnx::ModelProto alone;
  *alone.mutable_opset_import() = model.opset_import();
  *alone.mutable_functions() = model.functions();
  onnx::GraphProto& graph = *alone.mutable_graph();
  graph.set_name("oracle");
  onnx::NodeProto& call = *graph.add_node() = without_plugin_attributes(node);
  std::vector<std::string> names;
  for (int index = 0; index < std::ssize(inputs); ++index) {
    call.set_input(index, names.emplace_back(fmt::format("input {}", index)));
  }
  for (const std::string& output : node.output()) {
    graph.add_output()->set_name(output);
  }
  try {
    return python.evaluate(alone, names, runtime::addresses_of(inputs), runtime::Engine::kFirstThatWorks);
  } catch (const Error&) {
    return std::nullopt;
  }
}

onnx::NodeProto without_plugin_attributes(onnx::NodeProto node) {
  auto& all = *node.mutable_attribute();
  all.erase(std::remove_if(all.begin(), all.end(),
                           [](const onnx::AttributeProto& attribute) {
                             return op::is_key_attribute(attribute.name()) ||
                                    attribute.name() == op::kShapeInputsAttribute;
                           }),
            all.end());
  return node;
}

}  // namespace plugsmith::checks
