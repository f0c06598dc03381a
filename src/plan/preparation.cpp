#include "plan/preparation.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/functions.h"
#include "model/opsets.h"
#include "model/renaming.h"
#include "model/weights.h"

namespace plugsmith::plan {
namespace {

/// ONNX lets a caller override an initializer that is also listed as an input. TensorRT takes it for a constant, and so
/// do the plugins. Before IR version 4 all are listed, and none can be overridden.
void unlist_initializers(onnx::ModelProto& model) {
  if (model.ir_version() < 4) {
    return;
  }
  std::set<std::string> names;
  for (const onnx::TensorProto& initializer : model.graph().initializer()) {
    names.insert(initializer.name());
  }
  auto& inputs = *model.mutable_graph()->mutable_input();
  const auto is_constant = [&](const onnx::ValueInfoProto& input) { return names.contains(input.name()); };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_constant), inputs.end());
}

/// TensorRT 8 builds no engine with such an output, and only nodes have verdicts.
void store_boolean_outputs_in_nodes(onnx::ModelProto& model) {
  onnx::GraphProto& graph = *model.mutable_graph();
  const auto lists = [](const auto& values, const std::string& name) {
    return std::ranges::count(values, name, &onnx::ValueInfoProto::name) > 0;
  };
  for (int index = graph.initializer_size() - 1; index >= 0; --index) {
    const onnx::TensorProto& stored = graph.initializer(index);
    if (stored.data_type() == onnx::TensorProto::BOOL && lists(graph.output(), stored.name()) &&
        !lists(graph.input(), stored.name())) {
      *graph.add_node() = model::make_node("Constant", {}, {stored.name()}, {onnx::MakeAttribute("value", stored)});
      auto& nodes = *graph.mutable_node();
      std::rotate(nodes.pointer_begin(), nodes.pointer_end() - 1, nodes.pointer_end());
      graph.mutable_initializer()->DeleteSubrange(index, 1);
    }
  }
}

}  // namespace

void normalize(model::Model& model) {
  model::read_sparse_constants(model);
  model::make_names_unique(*model.proto.mutable_graph());
  unlist_initializers(model.proto);
  store_boolean_outputs_in_nodes(model.proto);
}

void Preparation::record(const onnx::ModelProto& edited) {
  opsets = edited.opset_import();
  interface.assign(edited.graph().input().begin(), edited.graph().input().end());
  interface.insert(interface.end(), edited.graph().output().begin(), edited.graph().output().end());
}

void Preparation::apply(model::Model& model, const model::Inference& inference) const {
  normalize(model);
  for (const std::set<std::string>& functions : inlined) {
    model::inline_functions(model.proto, functions);
  }
  model::raise_opset(model, inference, opset);
  *model.proto.mutable_opset_import() = opsets;
  std::unordered_map<std::string_view, const onnx::ValueInfoProto*> by_name;
  for (const onnx::ValueInfoProto& value : interface) {
    by_name.try_emplace(value.name(), &value);
  }
  onnx::GraphProto& graph = *model.proto.mutable_graph();
  for (auto* values : {graph.mutable_input(), graph.mutable_output()}) {
    for (onnx::ValueInfoProto& value : *values) {
      if (const auto found = by_name.find(value.name()); found != by_name.end()) {
        value = *found->second;
      }
    }
  }
}

}  // namespace plugsmith::plan
