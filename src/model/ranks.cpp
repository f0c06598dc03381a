#include "model/ranks.h"

#include <map>

#include "base/text.h"
#include "model/node.h"
#include "model/type.h"

namespace plugsmith::model {
namespace {

using Rank = std::optional<int64_t>;

struct RankQuestion {
  const onnx::NodeProto& node;
  onnx::InferenceContext& context;
  size_t output;

  Type input(size_t index) const { return index < context.getNumInputs() ? Type(context.getInputType(index)) : Type(); }
};

using RankRule = std::function<Rank(const RankQuestion&)>;

constexpr int64_t kLargestRank = 64;  // Beyond this, a length is no rank.
constexpr int kFirstCarried = 2;      // Among the inputs of a Loop and of its body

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

/// ONNX lets a carried value change its shape. This goes by what the body is found to give back.
Rank carried_rank(const RankQuestion& question) {
  const onnx::AttributeProto* body = find_attribute(question.node, "body");
  const auto output = static_cast<int>(question.output) + 1;  // After the condition
  const Rank first = question.input(kFirstCarried + question.output).rank();
  return body != nullptr && output < body->g().output_size() && Type(&body->g().output(output).type()).rank() == first
             ? first
             : std::nullopt;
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
        {"Loop", carried_rank},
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

/// TensorRT's loops keep the shapes of what they carry, so the body sees the ranks of the first values.
void declare_carried(onnx::GraphProto& body, const RankQuestion& question) {
  for (int index = kFirstCarried; index < body.input_size(); ++index) {
    const Type first = question.input(index);
    if (const Type declared(&body.input(index).type()); first.rank() && !declared.rank() && !declared.is_container()) {
      *body.mutable_input(index)->mutable_type() = tensor_type(first.element(), Extents(*first.rank(), -1));
    }
  }
}

}  // namespace

bool may_lose_rank(const std::string& op_type) { return find_rank_rule(op_type) != nullptr; }

void infer_with_ranks(onnx::NodeProto& node, onnx::InferenceContext& context, const std::function<void()>& infer) {
  for (onnx::GraphProto* body : subgraphs_of(node)) {
    declare_carried(*body, {node, context, 0});
  }
  bool has_failed = false;
  try {
    infer();
  } catch (const onnx::InferenceError&) {  // It refuses some nodes that runtimes take, such as an STFT of a 2-D signal.
    has_failed = true;
  }
  const RankRule& rule = *find_rank_rule(node.op_type());
  for (size_t index = 0; index < context.getNumOutputs(); ++index) {
    onnx::TypeProto& type = *context.getOutputType(index);
    const Element element = Type(&type).element();
    if (has_failed && type.has_tensor_type()) {
      type.mutable_tensor_type()->clear_shape();
    }
    if (const Rank rank = rule({node, context, index});
        element != onnx::TensorProto::UNDEFINED && !Type(&type).rank() && rank && *rank <= kLargestRank) {
      type = tensor_type(element, Extents(*rank, -1));
    }
  }
}

}  // namespace plugsmith::model
