#include "runtime/walker.h"

#include <unordered_set>

#include "base/isolate.h"
#include "base/text.h"
#include "model/external.h"
#include "model/node.h"
#include "model/weights.h"
#include "runtime/control_flow.h"
#include "target/verdict.h"

namespace plugsmith::runtime {
namespace {

std::string advice_for(const std::vector<const onnx::NodeProto*>& nodes) {
  for (const onnx::NodeProto* node : nodes) {
    if (!target::is_built_in(node->op_type())) {
      return fmt::format("; if {} is for a plugin, pass its library with --plugins", model::place_of(*node));
    }
  }
  return "";
}

}  // namespace

std::string identity_of(const onnx::NodeProto& node) {
  const onnx::AttributeProto* name_space = model::find_attribute(node, "plugin_namespace");
  return fmt::format("{} {} {} {}", node.op_type(), node.name(), name_space != nullptr ? "in " + name_space->s() : "",
                     fmt::join(node.output(), " "));
}

Arrays Walker::run(Arrays inputs) {
  const onnx::GraphProto& graph = model_.proto.graph();
  Frame frame{program_of(graph), nullptr, {}};
  while (!inputs.empty()) {
    auto input = inputs.extract(inputs.begin());
    frame.values.emplace(input.key(), Value(std::move(input.mapped())));
  }
  const std::vector<Value> values = run_graph(graph, std::move(frame));
  Arrays outputs;
  for (int index = 0; index < graph.output_size(); ++index) {
    outputs[graph.output(index).name()] = values[index].on_host();
  }
  return outputs;
}

bool Walker::holds_custom_node(const onnx::NodeProto& node) const {
  const auto is_claimed = [&](const onnx::NodeProto& one) { return custom_.claims(one); };
  return is_claimed(node) || std::ranges::any_of(model::subgraphs_of(node), [&](const onnx::GraphProto* body) {
           return model::any_node(body->node(), is_claimed);
         });
}

const Walker::Program& Walker::program_of(const onnx::GraphProto& graph) {
  const auto [entry, is_new] = programs_.try_emplace(&graph);
  Program& program = entry->second;
  if (!is_new) {
    return program;
  }
  for (const auto& initializer : graph.initializer()) {
    program.initializers[initializer.name()] = &initializer;
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (const onnx::TensorProto* weight = external_constant(node)) {
      program.initializers[node.output(0)] = weight;
      continue;
    }
    const bool is_stretch = !holds_custom_node(node);
    if (!is_stretch || program.steps.empty() || !program.steps.back().is_stretch) {
      program.steps.emplace_back().is_stretch = is_stretch;
    }
    program.steps.back().nodes.push_back(&node);
  }

  // Backwards, so that each step knows what is needed after it.
  std::unordered_set<std::string> needed;
  for (const auto& output : graph.output()) {
    needed.insert(output.name());
  }
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    std::unordered_set<std::string> seen;
    for (const onnx::NodeProto* node : step->nodes) {
      const std::vector<std::string> reads = model::reads_of(*node);
      std::copy_if(reads.begin(), reads.end(), std::back_inserter(step->reads),
                   [&](const auto& name) { return seen.insert(name).second; });
      std::copy_if(node->output().begin(), node->output().end(), std::back_inserter(step->results),
                   [&](const auto& name) { return needed.contains(name); });
      seen.insert(node->output().begin(), node->output().end());
    }
    std::copy_if(step->reads.begin(), step->reads.end(), std::back_inserter(step->last_uses),
                 [&](const auto& name) { return needed.insert(name).second; });
  }
  return program;
}

const onnx::TensorProto* Walker::Frame::unread_initializer(const std::string& name) const {
  if (values.contains(name)) {
    return nullptr;
  }
  if (const auto found = program.initializers.find(name); found != program.initializers.end()) {
    return found->second;
  }
  return outer != nullptr ? outer->unread_initializer(name) : nullptr;
}

Value Walker::value_of(const std::string& name, Frame& frame) const {
  if (const auto found = frame.values.find(name); found != frame.values.end()) {
    return found->second;
  }
  if (const auto found = frame.program.initializers.find(name); found != frame.program.initializers.end()) {
    if (options_.budget.maps(*found->second)) {
      return Value(MappedWeight{*found->second, model_.path});
    }
    return frame.values.emplace(name, Value(model::read_tensor(*found->second, model_.path))).first->second;
  }
  if (frame.outer == nullptr) {
    throw Error("the tensor {} has no value; it may be a sparse initializer, which TensorRT cannot read either",
                quote(name));
  }
  return value_of(name, *frame.outer);
}

std::vector<Value> Walker::run_graph(const onnx::GraphProto& graph, Frame frame) {
  for (const Step& step : frame.program.steps) {
    if (!step.is_stretch) {
      run_node(*step.nodes.front(), frame);
    } else if (!step.results.empty()) {
      run_stretch(step, frame);
    }
    for (const std::string& name : step.last_uses) {
      frame.values.erase(name);
    }
  }
  std::vector<Value> outputs;
  for (const auto& output : graph.output()) {
    outputs.push_back(value_of(output.name(), frame));
  }
  return outputs;
}

void Walker::run_stretch(const Step& step, Frame& frame) {
  onnx::ModelProto stretch;
  *stretch.mutable_opset_import() = model_.proto.opset_import();
  for (const auto& function : model_.proto.functions()) {
    if (function.domain() != model::kPluginDomain) {
      *stretch.add_functions() = function;
    }
  }
  onnx::GraphProto& graph = *stretch.mutable_graph();
  graph.set_name("stretch");
  for (const onnx::NodeProto* node : step.nodes) {
    *graph.add_node() = *node;
  }
  for (const std::string& name : step.results) {
    graph.add_output()->set_name(name);
  }
  std::vector<std::string> names;
  std::vector<const model::Array*> inputs;
  for (const std::string& name : step.reads) {
    if (const onnx::TensorProto* initializer = frame.unread_initializer(name)) {
      (*graph.add_initializer() = *initializer).set_name(name);
    } else {
      names.push_back(name);
      inputs.push_back(&value_of(name, frame).on_host());  // The frame keeps it alive.
    }
  }

  set_activity("running the nodes between plugins");
  model::Model stored{std::move(stretch), model_.path};
  std::optional<ScratchFolder> scratch;
  if (std::ranges::any_of(stored.proto.graph().initializer(), model::has_stored_form)) {  // Only we can read those.
    const fs::path folder = scratch.emplace(fs::temp_directory_path()).path();
    model::move_external_data(stored, folder / "weights");
    stored.path = folder / "model.onnx";
  }
  try {
    auto results = python_.evaluate(std::move(stored.proto), names, inputs, options_.engine, stored.path.parent_path());
    for (size_t index = 0; index < results.size(); ++index) {
      frame.values.insert_or_assign(step.results[index], Value(std::move(results[index])));
    }
  } catch (const Error& error) {
    throw Error("cannot run the nodes from {} to {} on these inputs: {}{}", quote(model::label_of(*step.nodes.front())),
                quote(model::label_of(*step.nodes.back())), error.what(), advice_for(step.nodes));
  }
}

void Walker::run_node(const onnx::NodeProto& node, Frame& frame) {
  std::vector<std::optional<Value>> inputs;
  std::vector<Value> named_inputs;
  for (const std::string& name : node.input()) {
    inputs.push_back(name.empty() ? std::nullopt : std::optional(named_inputs.emplace_back(value_of(name, frame))));
  }
  const auto run_body = [&](const onnx::GraphProto& body, const std::vector<Value>& arguments) {
    Frame inner{program_of(body), &frame, {}};
    for (int index = 0; index < std::min<int64_t>(body.input_size(), std::ssize(arguments)); ++index) {
      inner.values.emplace(body.input(index).name(), arguments[index]);
    }
    return run_graph(body, std::move(inner));
  };
  const std::vector<Value> outputs =
      custom_.claims(node) ? custom_.run(node, named_inputs) : run_control_flow(node, inputs, run_body);
  for (int index = 0; index < node.output_size(); ++index) {
    if (model::has_output(node, index)) {
      frame.values.insert_or_assign(node.output(index), outputs.at(index));
    }
  }
}

}  // namespace plugsmith::runtime
