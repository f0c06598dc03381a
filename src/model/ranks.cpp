#include "model/ranks.h"

#include <functional>
#include <map>

#include "base/text.h"
#include "model/node.h"
#include "model/type.h"
#include "model/values.h"

namespace plugsmith::model {
namespace {

using Rank = std::optional<int64_t>;

struct RankQuestion {
  const onnx::NodeProto& node;
  onnx::InferenceContext& context;

  Type input(size_t index) const { return index < context.getNumInputs() ? Type(context.getInputType(index)) : Type(); }
};

using RankRule = std::function<Rank(const RankQuestion&)>;

constexpr int64_t kLargestRank = 64;  // Beyond this, a length is no rank.

RankRule always(int64_t rank) {
  return [rank](const RankQuestion& /*question*/) { return rank; };
}

RankRule like_input(size_t index) {
  return [index](const RankQuestion& question) { return question.input(index).rank(); };
}

RankRule length_of_attribute(const char* name, int more) {
  return [=](const RankQuestion& question) {
    const int64_t length = std::ssize(ints_attribute(question.node, name));
    return length > 0 ? Rank(length + more) : std::nullopt;
  };
}

Rank length_of_shape(const RankQuestion& question) {
  const Extents extents = question.input(1).extents();
  return extents.size() == 1 && extents[0] >= 0 ? Rank(extents[0]) : std::nullopt;
}

const RankRule* find_rank_rule(const std::string& op_type) {
  static const auto rules = [] {
    const std::vector<std::pair<std::string_view, RankRule>> rows = {
        {"DFT MaxUnpool Pad Resize Slice Split Tile Upsample", like_input(0)},
        {"Conv ConvInteger ConvTranspose DeformConv GatherElements GridSample", like_input(1)},
        {"QLinearConv", like_input(3)},
        {"AveragePool LpPool MaxPool", length_of_attribute("kernel_shape", 2)},
        {"Transpose", length_of_attribute("perm", 0)},
        {"Reshape", length_of_shape},
        {"BlackmanWindow HammingWindow HannWindow", always(1)},
        {"Flatten Gemm MelWeightMatrix", always(2)},
        {"STFT", always(4)},
    };
    std::map<std::string, RankRule> by_name;
    for (const auto& [op_types, rule] : rows) {
      for (const std::string& name : split(op_types, ' ')) {
        by_name[name] = rule;
      }
    }
    return by_name;
  }();
  const auto found = rules.find(op_type);
  return found != rules.end() ? &found->second : nullptr;
}

/// ONNX forgets all extents of a Slice whose bounds are not known, although those of the other axes stay.
void keep_unsliced_extents(onnx::InferenceContext& context) {
  const onnx::TensorProto* axes = context.getNumInputs() > 3 ? context.getInputData(3) : nullptr;
  const std::optional<PartialValues> sliced = axes != nullptr ? partial_values(*axes) : std::nullopt;
  const Type input(context.getInputType(0));
  onnx::TypeProto& output = *context.getOutputType(0);
  if (!sliced || !input.rank() || Type(&output).rank() != input.rank()) {
    return;
  }
  const int rank = input.shape().dim_size();
  for (int axis = 0; axis < rank; ++axis) {
    const auto is_axis = [&](const auto& value) {
      return value.dim_value() == axis || value.dim_value() == axis - rank;
    };
    if (std::ranges::none_of(sliced->dim(), is_axis)) {
      *output.mutable_tensor_type()->mutable_shape()->mutable_dim(axis) = input.shape().dim(axis);
    }
  }
}

/// ONNX forgets all extents of a Resize unless all of its sizes are constant.
void keep_known_sizes(const onnx::NodeProto& node, onnx::InferenceContext& context) {
  constexpr int kSizes = 3;
  const PartialValues* sizes = has_input(node, kSizes) ? context.getSymbolicInput(kSizes) : nullptr;
  onnx::TypeProto& output = *context.getOutputType(0);
  if (sizes == nullptr || Type(&output).rank() != sizes->dim_size() || find_attribute(node, "axes") != nullptr ||
      string_attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch") {
    return;
  }
  for (int axis = 0; axis < sizes->dim_size(); ++axis) {
    if (const auto& size = sizes->dim(axis); size.dim_value() > 0 || size.has_dim_param()) {
      *output.mutable_tensor_type()->mutable_shape()->mutable_dim(axis) = size;
    }
  }
}

}  // namespace

void add_plain_ranks(const onnx::NodeProto& node, onnx::InferenceContext& context) {
  const RankRule* rule = find_rank_rule(node.op_type());
  for (size_t index = 0; rule != nullptr && index < context.getNumOutputs(); ++index) {
    onnx::TypeProto& type = *context.getOutputType(index);
    const Element element = Type(&type).element();
    if (const Rank rank = (*rule)({node, context});
        element != onnx::TensorProto::UNDEFINED && !Type(&type).rank() && rank && *rank <= kLargestRank) {
      type = tensor_type(element, Extents(*rank, -1));
    }
  }
  if (node.op_type() == "Slice" && context.getNumOutputs() == 1) {
    keep_unsliced_extents(context);
  } else if (node.op_type() == "Resize" && context.getNumOutputs() == 1) {
    keep_known_sizes(node, context);
  }
}

}  // namespace plugsmith::model
