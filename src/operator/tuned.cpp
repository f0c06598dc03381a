#include "operator/tuned.h"

#include <set>

#include "base/error.h"
#include "operator/tuned_support.h"

namespace plugsmith::op {
namespace {

/// Symbols are ONNX's dimensions, which can be passed on but take no arithmetic: a result is simply unknown.
class OnnxDims final : public DimAlgebra {
 public:
  bool has_count = false;

  Dim apply(DimOp /*op*/, const Dim& /*a*/, const Dim& /*b*/) override { return unknown(); }
  Dim unknown() { return {*this, nullptr}; }

  Shape read(const onnx::TensorShapeProto& proto) {
    Shape shape;
    for (const auto& dim : proto.dim()) {
      shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? Dim(dim.dim_value()) : Dim(*this, &dim));
    }
    return shape;
  }

  static void write(const Shape& shape, onnx::TensorShapeProto& proto) {
    for (const Dim& dim : shape) {
      auto* written = proto.add_dim();
      if (dim.known() && dim.value() >= 0) {
        written->set_dim_value(dim.value());
      } else if (dim.symbol() != nullptr) {
        *written = *static_cast<const onnx::TensorShapeProto::Dimension*>(dim.symbol());
      }
    }
  }
};

bool fits(const Signature& signature, const std::vector<Type>& inputs) {
  return std::equal(signature.inputs.begin(), signature.inputs.end(), inputs.begin(), inputs.end(),
                    [](DataType type, const Type& input) {
                      return input.element() == onnx::TensorProto::UNDEFINED ||
                             input.element() == model::element_of(type);
                    });
}

/// An output's type is known where all the signatures that fit agree on it.
void infer_elements(const std::vector<Signature>& signatures, const std::vector<Type>& inputs,
                    std::vector<onnx::TypeProto>& outputs) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    std::set<Element> candidates;
    for (const Signature& signature : signatures) {
      if (fits(signature, inputs)) {
        candidates.insert(model::element_of(signature.outputs[index]));
      }
    }
    if (candidates.size() == 1) {
      outputs[index].mutable_tensor_type()->set_elem_type(*candidates.begin());
    }
  }
}

/// Nothing if a rank is unknown.
std::optional<Shapes> rule_for(const std::vector<Type>& inputs, size_t outputs, OnnxDims& dims) {
  Shapes rule;
  for (const Type& input : inputs) {
    if (input.rank().value_or(kMaxRank + 1) > kMaxRank) {
      return std::nullopt;
    }
    rule.inputs.push_back(dims.read(input.shape()));
  }
  rule.outputs.resize(outputs);
  rule.data_dependent = [&dims](int /*output*/, const Dim& /*typical*/, const Dim& /*most*/) {
    dims.has_count = true;
    return dims.unknown();
  };
  return rule;
}

}  // namespace

int64_t Recipe::extent(size_t role, const Type& type, int axis) const {
  return is_declared ? known_extent_or(type, axis, extents.at(role)) : extents.at(role);
}

int64_t Recipe::extent(size_t role, const Type& type, int axis, const Type& other, int other_axis) const {
  return known_extent_or(type, axis, -1) >= 0 ? extent(role, type, axis) : extent(role, other, other_axis);
}

std::optional<std::string> Tuned::reject_types(const std::vector<Type>& inputs) const {
  const std::vector<Type> taken = pick_operands(inputs);
  std::set<std::string> accepted;
  for (const Signature& signature : signatures()) {
    if (fits(signature, taken)) {
      return std::nullopt;
    }
    for (const DataType type : signature.inputs) {
      accepted.insert(plugsmith::name_of(type));
    }
  }
  std::vector<std::string> given;
  given.reserve(taken.size());
  for (const Type& input : taken) {
    given.push_back(model::name_of(input.element()));
  }
  return fmt::format("the tuned kernel takes {}, but the inputs are {}; cast them in the model",
                     fmt::join(accepted, ", "), fmt::join(given, ", "));
}

std::vector<onnx::TypeProto> Tuned::infer(const std::vector<Type>& inputs) const {
  std::vector<onnx::TypeProto> outputs(signatures().front().outputs.size());
  infer_elements(signatures(), pick_operands(inputs), outputs);

  OnnxDims dims;
  std::optional<Shapes> rule = rule_for(pick_operands(inputs), outputs.size(), dims);
  if (const Status status = rule ? shapes(*rule) : Status(); !status.ok()) {
    throw Error("{}; check the export", status.message());
  }
  for (size_t index = 0; rule && index < outputs.size(); ++index) {
    OnnxDims::write(rule->outputs[index], *outputs[index].mutable_tensor_type()->mutable_shape());
  }
  return outputs;
}

std::vector<std::string> Tuned::variants(const Boundary& boundary) const {
  if (boundary.outputs.at(0).carrier == onnx::TensorProto::UNDEFINED) {
    return {"Float32", "Float16", "Bfloat16"};
  }
  std::string name = model::name_of(boundary.outputs[0].carrier);
  name[0] = static_cast<char>(std::toupper(name[0]));
  return {name};
}

bool Tuned::is_data_dependent(const std::vector<Type>& inputs) const {
  OnnxDims dims;
  std::optional<Shapes> rule = rule_for(pick_operands(inputs), signatures().front().outputs.size(), dims);
  return rule && shapes(*rule).ok() && dims.has_count;
}

bool is_plugin_node(const onnx::NodeProto& node, const std::string& name) {
  return node.domain() == model::kPluginDomain && (node.op_type() == name || node.op_type().starts_with(name + "_"));
}

}  // namespace plugsmith::op
