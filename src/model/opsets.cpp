#include "model/opsets.h"

#include <onnx/version_converter/convert.h>

#include "base/text.h"
#include "model/definitions.h"
#include "model/graph.h"

namespace plugsmith::model {
namespace {

/// The others have only gained types, or attributes with neutral defaults.
constexpr std::string_view kRespelt =
    "BatchNormalization Clip DFT Dropout GridSample GroupNormalization Hardmax LogSoftmax Pad ReduceL1 ReduceL2 "
    "ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Resize RoiAlign "
    "Scatter Slice Softmax Split Squeeze TopK Unsqueeze Upsample";

/// The converter gets each node alone, since it drops what it does not know of a model.
Nodes convert_alone(const Site& site, int opset) {
  static const onnx::version_conversion::DefaultVersionConverter converter;
  onnx::ModelProto alone;
  alone.set_ir_version(onnx::IR_VERSION);
  import_opset(*alone.mutable_opset_import(), "", site.opset);
  onnx::GraphProto& graph = *alone.mutable_graph();
  *graph.add_node() = *site.node;
  const auto declare = [&](const auto& names, auto& values) {
    for (const std::string& name : std::set<std::string>(names.begin(), names.end())) {
      if (!name.empty()) {
        values.Add()->set_name(name);
        *values.rbegin()->mutable_type() = site.scope->find(name).type.proto();
      }
    }
  };
  declare(site.node->input(), *graph.mutable_input());
  declare(site.node->output(), *graph.mutable_output());
  try {
    const onnx::GraphProto result =
        converter.convert_version(alone, onnx::OpSetID(site.opset), onnx::OpSetID(opset)).graph();
    Nodes nodes;
    for (const onnx::TensorProto& initializer : result.initializer()) {
      *nodes.Add() = make_constant(initializer.name(), initializer);
    }
    nodes.MergeFrom(result.node());
    return nodes;
  } catch (const std::exception& error) {
    throw error_at(*site.node, "ONNX cannot convert it from opset {} to {} ({}); export the model with that opset",
                   site.opset, opset, escape(error.what()));
  }
}

/// Split must say how many parts it makes from opset 18 on. GridSample's default needs no name, which TensorRT would
/// misread.
void complete(onnx::NodeProto& node, int opset) {
  if (is_standard(node, "GridSample") && string_attribute(node, "mode", "") == "linear") {
    erase_attribute(node, "mode");
  }
  if (is_standard(node, "Split") && opset >= 18 && !has_input(node, 1)) {
    set_attribute(node, attribute("num_outputs", node.output_size()));
  }
}

}  // namespace

void raise_opset(Model& model, const Inference& inference, int opset) {
  if (opset_of(model.proto.opset_import(), "") >= opset) {
    return;
  }
  Graph graph(model, inference);
  std::map<size_t, Nodes> converted;
  for (size_t index = 0; index < graph.size(); ++index) {
    const Site& site = graph.sites()[index];
    if (is_standard(*site.node, kRespelt) && find_schema(*site.node, site.opset) != find_schema(*site.node, opset)) {
      converted[index] = convert_alone(site, opset);
    }
  }
  for (auto& [index, nodes] : converted) {
    const onnx::NodeProto& old = *graph.sites()[index].node;
    std::map<std::string, std::string> names;
    for (const std::string& output : old.output()) {
      names[output] = output;
    }
    for (onnx::NodeProto& node : nodes) {
      complete(node, opset);
    }
    graph.add_renamed(index, nodes, names);
    graph.edit_scope(index).mutable_node()->rbegin()->set_name(old.name());
    graph.remove(index);
  }
  for (onnx::OperatorSetIdProto& import : *model.proto.mutable_opset_import()) {
    if (is_standard(import.domain())) {
      import.set_version(opset);
    }
  }
  constexpr int kFirstWithInt4 = 10;
  model.proto.set_ir_version(std::max<int64_t>(model.proto.ir_version(), opset >= 21 ? kFirstWithInt4 : 7));
  graph.commit();
}

}  // namespace plugsmith::model
