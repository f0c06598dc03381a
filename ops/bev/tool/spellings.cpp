// The ONNX nodes that this folder's plugins answer to.
#include "bev/tool/nodes.h"
#include "model/weights.h"
#include "operator/plugin_node.h"
#include "operator/tuned_support.h"
#include "plan/registry.h"

namespace plugsmith::bev {
namespace {

/// Forks keep these operators' names while they add attributes and change the output. Those are left to a spec.
bool is_fork(const onnx::NodeProto& node, const std::vector<Attribute>& known) {
  return node.domain() != model::kPluginDomain && std::ranges::any_of(node.attribute(), [&](const auto& given) {
           return !op::is_key_attribute(given.name()) &&
                  std::ranges::none_of(known, [&](const Attribute& own) { return given.name() == own.name; });
         });
}

/// With its integers as text, which keeps all their bits. CUDA-PointPillars writes its list as a tensor.
onnx::NodeProto with_exact_integers(onnx::NodeProto node) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    Integers values(attribute.ints().begin(), attribute.ints().end());
    if (attribute.type() == onnx::AttributeProto::INT) {
      values = {attribute.i()};
    } else if (attribute.t().data_type() == onnx::TensorProto::INT64) {
      values = model::read_tensor(attribute.t(), {}).integers();
    }
    if (!values.empty()) {
      attribute.set_type(onnx::AttributeProto::STRING);
      attribute.set_s(fmt::format("{}", fmt::join(values, ",")));
    }
  }
  return node;
}

/// The vendors' attributes are the plugin's own.
template <class Node>
std::unique_ptr<op::Tuned> read(const onnx::NodeProto& node) {
  auto tuned = std::make_unique<Node>();
  if (is_fork(node, tuned->attributes())) {
    return nullptr;
  }
  op::check_arity(node, static_cast<int>(tuned->signatures().front().inputs.size()), 1);
  op::read_attributes(with_exact_integers(node), tuned->attributes());
  op::check_status(node, tuned->op.validate());
  return tuned;
}

std::unique_ptr<op::Tuned> match(const onnx::NodeProto& node) {
  const std::string& op = node.op_type();
  if (op == "bev_pool_v2" || op == "BEVPoolV2TRT" || op == "BEVPoolV2TRT2" ||
      op::is_plugin_node(node, BevPool::kName)) {
    return read<BevPoolNode>(node);
  }
  if (op == "QuickCumsumCuda" || op::is_plugin_node(node, BevSum::kName)) {
    return read<BevSumNode>(node);
  }
  if (op == "PillarScatterPlugin" || op == "PPScatterPlugin" || op::is_plugin_node(node, PillarScatter::kName)) {
    return read<PillarScatterNode>(node);
  }
  return nullptr;
}

}  // namespace

void register_with(plan::Registry& registry) { registry.operators.add_spelling(match); }

}  // namespace plugsmith::bev
