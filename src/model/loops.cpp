#include "model/loops.h"

#include <onnx/defs/attr_proto_util.h>

#include <map>

#include "model/node.h"
#include "model/type.h"

namespace plugsmith::model {
namespace {

/// Forgets what `other` does not share, and says whether there was any. An unknown rank is taken to be the same.
bool keep_common(onnx::TypeProto& type, const Type& other) {
  const std::optional<int> rank = Type(&type).rank();
  if (rank && other.rank() && other.rank() != rank) {
    type.mutable_tensor_type()->clear_shape();
    return true;
  }
  bool has_changed = false;
  for (int axis = 0; axis < rank.value_or(0); ++axis) {
    auto& dim = *type.mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
    if ((dim.has_dim_value() || dim.has_dim_param()) && !(other.rank() && are_equal(dim, other.shape().dim(axis)))) {
      dim.clear_value();
      has_changed = true;
    }
  }
  return has_changed;
}

/// Whether the body gives a carried value back with something joined to it.
bool grows(const onnx::GraphProto& body, int input) {
  std::string name = body.output(input - 1).name();
  bool is_joined = false;
  for (auto node = body.node().rbegin(); node != body.node().rend(); ++node) {
    if (!has_output(*node, 0) || node->output(0) != name || !is_one_of(*node, "Cast Concat Identity")) {
      continue;
    }
    is_joined = is_joined || node->input_size() > 1;
    if (std::ranges::count(node->input(), body.input(input).name()) > 0) {
      return is_joined;
    }
    name = node->input(0);
  }
  return false;
}

}  // namespace

void infer_loop(onnx::NodeProto& node, onnx::InferenceContext& context, bool is_first,
                const std::function<void()>& infer_body) {
  const std::vector<onnx::GraphProto*> bodies = subgraphs_of(node);
  if (bodies.empty()) {
    return;
  }
  onnx::GraphProto& body = *bodies[0];
  const int end = std::min({node.input_size(), body.input_size(), body.output_size() + 1});
  const auto given_back = [&](int index) { return Type(&body.output(index - 1).type()); };
  std::map<int, onnx::TypeProto> carried;  // Apart from the body's inputs, whose unknown extents ONNX gives names
  for (int index = kFirstCarried; index < end; ++index) {
    const Type first(context.getInputType(index));
    carried[index] = is_first && first.rank() ? first.proto() : body.input(index).type();
    keep_common(carried[index], first);
  }
  bool reshapes = false;
  for (bool has_changed = true; has_changed;) {
    for (const auto& [index, type] : carried) {
      *body.mutable_input(index)->mutable_type() = type;
    }
    infer_body();
    has_changed = false;
    for (auto& [index, type] : carried) {
      reshapes = reshapes || extents_differ(Type(context.getInputType(index)), given_back(index)) || grows(body, index);
      has_changed = keep_common(type, given_back(index)) || has_changed;
    }
  }
  for (const auto& [index, type] : carried) {
    if (index - kFirstCarried < node.output_size() && Type(&type).rank() && given_back(index).rank()) {
      *context.getOutputType(index - kFirstCarried) = type;
    }
  }
  if (reshapes) {
    *node.add_attribute() = onnx::MakeAttribute(kReshapesAttribute, int64_t{1});
  }
}

}  // namespace plugsmith::model
