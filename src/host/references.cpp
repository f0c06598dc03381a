#include "host/references.h"

#include <set>

#include "base/text.h"
#include "host/precise.h"
#include "model/cuts.h"
#include "model/plugin_node.h"

namespace plugsmith::host {

Arrays Reference::evaluate(const std::vector<std::string>& names, const Arrays& inputs, bool are_the_users,
                           Python& python) const {
  if (!original) {
    return values && are_the_users ? *values : Arrays();
  }
  onnx::ModelProto model = with_unsigned_weights(*original);
  onnx::GraphProto& graph = *model.mutable_graph();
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
    auto results = python.evaluate(model, fed, arrays, Engine::kFirstThatWorks, original->path.parent_path());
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
    const std::string name = key.empty() && outputs.size() == 1                ? outputs[0]
                             : key.starts_with("out:") && !known.contains(key) ? key.substr(4)
                                                                               : key;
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

Oracle oracle_by_meaning(const onnx::ModelProto& model, const onnx::NodeProto& node, const std::vector<Value>& inputs,
                         Python& python) {
  return {"the node's own definition", [&]() -> std::optional<std::vector<model::Array>> {
            onnx::ModelProto alone;
            *alone.mutable_opset_import() = model.opset_import();
            *alone.mutable_functions() = model.functions();
            onnx::GraphProto& graph = *alone.mutable_graph();
            graph.set_name("oracle");
            *graph.add_node() = without_plugin_attributes(node);
            std::vector<std::string> names;
            std::vector<const model::Array*> arrays;
            for (size_t index = 0; index < inputs.size(); ++index) {
              arrays.push_back(&inputs[index].on_host());
              graph.mutable_node(0)->set_input(static_cast<int>(index),
                                               names.emplace_back(fmt::format("input {}", index)));
            }
            for (const std::string& output : node.output()) {
              graph.add_output()->set_name(output);
            }
            try {
              return python.evaluate(alone, names, arrays, Engine::kFirstThatWorks);
            } catch (const Error&) {
              return std::nullopt;
            }
          }};
}

onnx::NodeProto without_plugin_attributes(onnx::NodeProto node) {
  auto& all = *node.mutable_attribute();
  all.erase(std::remove_if(all.begin(), all.end(),
                           [](const onnx::AttributeProto& attribute) {
                             return model::is_key_attribute(attribute.name()) ||
                                    attribute.name() == model::kShapeInputsAttribute;
                           }),
            all.end());
  return node;
}

}  // namespace plugsmith::host
