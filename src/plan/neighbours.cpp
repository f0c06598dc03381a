#include "plan/neighbours.h"

#include "model/node.h"

namespace plugsmith::plan {
namespace {

constexpr int kFarthestNeighbour = 6;

bool is_convolution(const onnx::NodeProto& node) { return model::is_standard(node, "Conv ConvTranspose"); }

bool keeps_layout(const onnx::NodeProto& node) {
  return is_pointwise(node) ||
         model::is_standard(
             node, "AveragePool Concat GroupNormalization InstanceNormalization LayerNormalization MaxPool Resize");
}

bool keeps_type(const onnx::NodeProto& node) {
  return keeps_layout(node) || model::is_standard(node, "Flatten GridSample Reshape Slice Squeeze Transpose Unsqueeze");
}

SiteTest at_site(NodeTest test) {
  return [test](const model::Site& site) { return test(*site.node); };
}

bool goes_to(const model::Scope& scope, const std::string& tensor, NodeTest is_goal, NodeTest passes, int steps) {
  return steps > 0 && std::ranges::any_of(scope.readers(tensor), [&](size_t reader) {
           const onnx::NodeProto& node = *scope.site(reader).node;
           return is_goal(node) ? node.input(0) == tensor
                                : passes(node) && goes_to(scope, node.output(0), is_goal, passes, steps - 1);
         });
}

}  // namespace

bool comes_from(const model::Scope& scope, const std::string& tensor, const SiteTest& is_goal, const SiteTest& passes,
                int steps) {
  const std::optional<size_t> producer = scope.producer(tensor);
  if (!producer || steps == 0) {
    return false;
  }
  const model::Site& site = scope.site(*producer);
  return is_goal(site) || (passes(site) && std::ranges::any_of(site.node->input(), [&](const std::string& input) {
                             return comes_from(scope, input, is_goal, passes, steps - 1);
                           }));
}

std::vector<const onnx::NodeProto*> readers_behind(const model::Scope& scope, const std::string& tensor,
                                                   NodeTest passes) {
  std::vector<const onnx::NodeProto*> readers;
  std::set<size_t> seen;
  for (std::vector<std::string> pending = {tensor}; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    for (const size_t reader : scope.readers(name)) {
      const onnx::NodeProto& node = *scope.site(reader).node;
      if (!passes(node)) {
        readers.push_back(&node);
      } else if (seen.insert(reader).second) {
        pending.insert(pending.end(), node.output().begin(), node.output().end());
      }
    }
  }
  return readers;
}

bool is_product(const onnx::NodeProto& node) { return model::is_standard(node, "Conv ConvTranspose Gemm MatMul"); }

bool is_pointwise(const onnx::NodeProto& node) {
  return model::is_standard(
      node,
      "Abs Add BatchNormalization Cast Clip Div Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu Log "
      "Max Min Mul Neg PRelu Reciprocal Relu Sigmoid Sqrt Sub Sum Tanh Where");
}

bool is_rearrangement(const model::Site& site) {
  const bool picks_one =
      model::is_standard(*site.node, "Gather") && site.input(1).is_constant && site.input(1).type.rank() == 0;
  return picks_one ||
         model::is_standard(*site.node,
                            "Concat DepthToSpace Flatten Reshape Slice SpaceToDepth Split Squeeze Transpose Unsqueeze");
}

bool adds_bias(const model::Site& site) {
  const auto is_bias = [&](int input) { return site.input(input).is_static && site.input(input).type.rank() == 1; };
  return model::is_standard(*site.node, "Add") && (is_bias(0) || is_bias(1));
}

bool follows_product(const model::Scope& scope, const std::string& tensor) {
  return comes_from(scope, tensor, at_site(is_product), at_site(is_pointwise), kFarthestNeighbour);
}

bool is_linear_layer(const model::Scope& scope, const std::string& tensor) {
  const auto multiplies = [](const model::Site& site) { return model::is_standard(*site.node, "Gemm MatMul"); };
  const auto passes = [](const model::Site& site) { return adds_bias(site) || model::is_reshaping(*site.node); };
  return comes_from(scope, tensor, multiplies, passes, kFarthestNeighbour);
}

bool follows_layer(const model::Scope& scope, const std::string& tensor) {
  return comes_from(scope, tensor, at_site(is_product), at_site(keeps_type), 2 * kFarthestNeighbour);
}

bool precedes_layer(const model::Scope& scope, const std::string& tensor) {
  return goes_to(scope, tensor, is_product, keeps_type, kFarthestNeighbour);
}

bool follows_convolution(const model::Scope& scope, const std::string& tensor) {
  return comes_from(scope, tensor, at_site(is_convolution), at_site(keeps_layout), kFarthestNeighbour);
}

bool precedes_convolution(const model::Scope& scope, const std::string& tensor) {
  return goes_to(scope, tensor, is_convolution, keeps_layout, kFarthestNeighbour);
}

}  // namespace plugsmith::plan
