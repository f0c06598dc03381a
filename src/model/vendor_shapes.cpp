#include "model/vendor_shapes.h"

#include <onnx/defs/attr_proto_util.h>

#include <map>
#include <unordered_set>

#include "base/text.h"
#include "model/node.h"
#include "model/tuned.h"

namespace plugsmith::model {
namespace {

using Proto = onnx::TensorProto;

/// `shape` is "=0" for that of input 0, "*NAME" for an attribute's list, or extents separated by commas. Each is a
/// number, "1:2" for axis 2 of input 1, the name of an integer attribute, or "?".
struct Rule {
  std::string_view shape;
  Element element = Proto::UNDEFINED;  ///< If UNDEFINED, that of input 0
};

struct Row {
  std::string_view op_types;
  std::vector<Rule> outputs;
};

// As in TensorRT, the domain is ignored.
const std::vector<Row> kRows = {
    {"Gelu FastGelu BiasGelu QuickGelu Trilu Inverse InverseTRT ComplexMul ComplexMulConj SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization SimplifiedLayerNormalization MMCVCornerPool RotateTRT GroupNormalizationPlugin "
     "InstanceNormalization_TRT",
     {{"=0"}}},
    {"cummax cummin", {{"=0"}, {"=0", Proto::INT32}}},
    {"deform_conv2d", {{"0:0,1:0,2:2,2:3"}}},
    {"TRTDCNv3", {{"0:0,1:1,1:2,0:3"}}},
    {"EfficientNMS_TRT",
     {{"0:0,1", Proto::INT32},
      {"0:0,max_output_boxes,4"},
      {"0:0,max_output_boxes"},
      {"0:0,max_output_boxes", Proto::INT32}}},
    {"SparseConvolution ImplicitGemm IndiceConv", {{"?,1:0"}, {"?,?", Proto::INT32}}},
    {"SparseMaxPool", {{"?,0:1"}, {"?,?", Proto::INT32}}},
    {"ScatterDense", {{"*output_shape"}}},
    {"GetIndicePairs GetIndicePairsImplicitGemm", {{"?,0:1", Proto::INT32}}},
};

const std::vector<Rule>* find_rules(const std::string& op_type) {
  static const auto index = [] {
    std::map<std::string, const std::vector<Rule>*> by_name;
    for (const Row& row : kRows) {
      for (const std::string& name : split(row.op_types, ' ')) {
        by_name[name] = &row.outputs;
        if (name.ends_with("TRT")) {  // BEVFormer_tensorrt has a second version of each of its nodes.
          by_name[name + "2"] = &row.outputs;
        }
      }
    }
    return by_name;
  }();
  const auto found = index.find(op_type);
  return found != index.end() ? found->second : nullptr;
}

Type input_at(const std::vector<Type>& inputs, size_t index) { return index < inputs.size() ? inputs[index] : Type(); }

onnx::TensorShapeProto::Dimension extent_of(const std::string& term, const onnx::NodeProto& node,
                                            const std::vector<Type>& inputs) {
  onnx::TensorShapeProto::Dimension dim;
  if (term.size() == 3 && term[1] == ':') {
    const Type input = input_at(inputs, term[0] - '0');
    return term[2] - '0' < input.rank().value_or(0) ? input.shape().dim(term[2] - '0') : dim;
  }
  if (const int64_t value = parse_integer(term).value_or(int_attribute(node, term, -1)); value >= 0) {
    dim.set_dim_value(value);
  }
  return dim;
}

}  // namespace

void mark_index_types(onnx::GraphProto& graph) {
  std::unordered_set<std::string_view> narrow;
  for (const auto* values : {&graph.output(), &graph.value_info()}) {
    for (const onnx::ValueInfoProto& value : *values) {
      if (Type(&value.type()).element() == Proto::INT32) {
        narrow.insert(value.name());
      }
    }
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if ((node.op_type() == "cummax" || node.op_type() == "cummin") && has_output(node, 1) &&
        narrow.contains(node.output(1)) && match_user(node) == nullptr) {
      *node.add_attribute() = onnx::MakeAttribute(kIndexTypeAttribute, int64_t{Proto::INT32});
    }
    std::ranges::for_each(subgraphs_of(node), [](onnx::GraphProto* body) { mark_index_types(*body); });
  }
}

std::vector<onnx::TypeProto> infer_vendor_node(const onnx::NodeProto& node, const std::vector<Type>& inputs) {
  std::vector<onnx::TypeProto> outputs;
  const std::vector<Rule>* rules = find_rules(node.op_type());
  for (size_t index = 0; rules != nullptr && index < rules->size(); ++index) {
    const Rule& rule = (*rules)[index];
    auto& output = *outputs.emplace_back().mutable_tensor_type();
    if (rule.shape == "=0") {
      output = input_at(inputs, 0).proto().tensor_type();
    } else if (rule.shape.starts_with('*')) {
      output = tensor_type(Proto::UNDEFINED, ints_attribute(node, rule.shape.substr(1))).tensor_type();
    } else {
      for (const std::string& term : split(rule.shape, ',')) {
        *output.mutable_shape()->add_dim() = extent_of(term, node, inputs);
      }
    }
    output.set_elem_type(rule.element != Proto::UNDEFINED ? rule.element : input_at(inputs, 0).element());
  }
  return outputs;
}

}  // namespace plugsmith::model
