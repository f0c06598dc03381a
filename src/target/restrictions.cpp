#include "target/restrictions.h"

#include <map>
#include <set>

#include "base/text.h"

namespace plugsmith::target {
namespace {

using model::Element;
using model::Site;
using Proto = onnx::TensorProto;
using S = const Site&;

// The vocabulary of the table.

int64_t number(S s, std::string_view name, int64_t fallback = 0) {
  return model::int_attribute(*s.node, name, fallback);
}
std::string text(S s, std::string_view name) { return model::string_attribute(*s.node, name, ""); }
std::vector<int64_t> numbers(S s, std::string_view name) { return model::ints_attribute(*s.node, name); }
bool has_input(S s, int index) { return model::has_input(*s.node, index); }
bool has_output(S s, int index) { return model::has_output(*s.node, index); }
bool has_later_output(S s) { return has_output(s, 1) || has_output(s, 2) || has_output(s, 3); }
Element element(S s, int input) { return s.input(input).type.element(); }
int rank(S s, int input, int fallback) { return s.input(input).type.rank().value_or(fallback); }
bool is_computed(S s, int input) { return has_input(s, input) && !s.input(input).is_constant; }
bool depends_on_data(S s, int input) { return has_input(s, input) && !s.input(input).is_static; }

template <class T>
bool among(const T& value, std::initializer_list<T> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

/// 0 if it is not known.
double largest_constant(S s, int input) {
  double largest = 0;
  if (const auto values = s.constant(input)) {
    for (int64_t index = 0; index < values->size(); ++index) {
      largest = std::max(largest, std::abs(values->get(index)));
    }
  }
  return largest;
}

/// Whether both extents are known, and differ.
bool extents_differ(const model::Type& a, const model::Type& b) {
  const model::Extents first = a.extents();
  const model::Extents second = b.extents();
  return a.rank() && b.rank() &&
         !std::equal(first.begin(), first.end(), second.begin(), second.end(),
                     [](int64_t x, int64_t y) { return x < 0 || y < 0 || x == y; });
}

bool has_dynamic_axis(S s, int input, int64_t axis) {
  const model::Extents extents = s.input(input).type.extents();
  axis += axis < 0 ? std::ssize(extents) : 0;
  return axis >= 0 && axis < std::ssize(extents) && extents[axis] < 0;
}

bool is_dilated(S s) {
  const auto dilations = numbers(s, "dilations");
  return std::any_of(dilations.begin(), dilations.end(), [](int64_t step) { return step != 1; });
}

bool has_uneven_pads(S s) {
  const auto pads = numbers(s, "pads");
  const auto half = pads.begin() + std::ssize(pads) / 2;
  return !std::equal(pads.begin(), half, half);
}

bool directions_differ(S s) {
  const onnx::AttributeProto* activations = model::find_attribute(*s.node, "activations");
  if (text(s, "direction") != "bidirectional" || activations == nullptr) {
    return false;
  }
  const auto& names = activations->strings();
  return !std::equal(names.begin(), names.begin() + names.size() / 2, names.begin() + names.size() / 2);
}

bool branches_differ_in_rank(S s) {
  const auto branches = model::subgraphs_of(*s.node);
  return branches.size() == 2 &&
         !std::equal(branches[0]->output().begin(), branches[0]->output().end(), branches[1]->output().begin(),
                     branches[1]->output().end(), [](const onnx::ValueInfoProto& a, const onnx::ValueInfoProto& b) {
                       const auto first = model::Type(&a.type()).rank();
                       const auto second = model::Type(&b.type()).rank();
                       return !first || !second || *first == *second;
                     });
}

bool carried_shape_changes(S s) {
  for (const onnx::GraphProto* body : model::subgraphs_of(*s.node)) {
    for (int input = 2; input < s.node->input_size() && input - 1 < body->output_size(); ++input) {
      if (extents_differ(s.input(input).type, model::Type(&body->output(input - 1).type()))) {
        return true;
      }
    }
  }
  return false;
}

bool has_advanced_equation(S s) {
  const std::string equation = text(s, "equation");
  const auto repeats = [](std::string term) {
    std::erase(term, ' ');
    return std::set(term.begin(), term.end()).size() < term.size();
  };
  const auto terms = split(equation.substr(0, equation.find('-')), ',');
  return equation.find('.') != std::string::npos || std::any_of(terms.begin(), terms.end(), repeats);
}

bool mask_is_short(S s) {
  const model::Extents keys = s.input(1).type.extents();
  const model::Extents mask = s.input(3).type.extents();
  return keys.size() >= 2 && !mask.empty() && mask.back() > 1 && mask.back() < keys[keys.size() - 2];
}

bool scales_lack_axes(S s) {
  const auto axes = numbers(s, "axes");
  return is_computed(s, 2) && !axes.empty() &&
         (std::ssize(axes) != rank(s, 0, 0) || !std::is_sorted(axes.begin(), axes.end()));
}

bool pads_freely(S s) {
  const auto given = s.constant(1);
  const std::vector<int64_t> pads = given ? given->integers() : numbers(s, "pads");
  bool is_free = is_computed(s, 1) || is_computed(s, 2) || largest_constant(s, 2) != 0 ||
                 model::float_attribute(*s.node, "value", 0) != 0 ||
                 !among<std::string>(text(s, "mode"), {"", "constant"});
  for (size_t index = 0, axes = pads.size() / 2; index < 2 * axes; ++index) {
    is_free |= pads[index] != 0 && index % axes + 2 < axes;
  }
  return is_free;
}

bool has_negative_constant(S s, int input) {
  const auto values = s.constant(input);
  bool found = false;
  for (int64_t index = 0; values && index < values->size(); ++index) {
    found |= values->get(index) < 0;
  }
  return found;
}

bool is_made_by(S s, int input, std::string_view op_type) {
  return s.input(input).producer != nullptr && s.input(input).producer->op_type() == op_type;
}
bool is_integer(Element type) { return among(type, {Proto::INT32, Proto::INT64}); }
bool has_bfloat16_input(S s) { return element(s, 0) == Proto::BFLOAT16 || element(s, 1) == Proto::BFLOAT16; }
bool is_float_input(S s, int input) { return s.input(input).is_model_input && model::is_float(element(s, input)); }
bool is_quantized(Element type) { return among(type, {Proto::FLOAT8E4M3FN, Proto::INT4, Proto::FLOAT4E2M1}); }

/// Whether an operator that does more than convert has an input that satisfies `test`.
template <class Test>
bool computes_on(S s, Test test) {
  const std::string& op = s.node->op_type();
  if (among<std::string>(op, {"Cast", "CastLike", "Identity"}) || op.ends_with("uantizeLinear")) {
    return false;
  }
  for (int index = 0; index < s.node->input_size(); ++index) {
    if (test(s.input(index))) {
      return true;
    }
  }
  return false;
}

/// The parser makes a constant of that type int32.
bool is_uint8(const model::Scope::Tensor& tensor) {
  return !tensor.is_constant && tensor.type.element() == Proto::UINT8;
}
bool is_int8_constant(const model::Scope::Tensor& tensor) {
  return tensor.is_constant && tensor.type.element() == Proto::INT8;
}

bool misfits_stock_attention(S s) {
  const auto differs = [&](int input) {
    return element(s, 0) != Proto::UNDEFINED && !among(element(s, input), {Proto::UNDEFINED, element(s, 0)});
  };
  return element(s, 1) == Proto::INT64 || element(s, 2) == Proto::INT64 || element(s, 0) == Proto::BFLOAT16 ||
         differs(3) || differs(4);
}

struct Rule {
  std::string_view op_types;  ///< "*" for all
  std::string_view reason;    ///< Follows "TensorRT "
  bool (*holds)(S);
  Release fixed_in = kNever;
  Verdict verdict = Verdict::kRefused;
};

constexpr std::string_view kReductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare";

// clang-format off
const Rule kRules[] = {
    {"*", "takes uint8 only to cast it", [](S s) { return computes_on(s, is_uint8); }},
    {"Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub", "takes int8 constants only to dequantize them",
     [](S s) { return computes_on(s, is_int8_constant); }},
    {"ArgMax ArgMin", "does not search integers", [](S s) { return is_integer(element(s, 0)); }, {8, 6}},
    {"Attention", "takes no past, present or QK tensors",
     [](S s) { return has_input(s, 4) || has_input(s, 5) || has_later_output(s); }},
    {"Attention", "takes no nonpad_kv_seqlen", [](S s) { return has_input(s, 6); }, {11, 2}},
    {"Attention", "takes no mask together with is_causal", [](S s) { return has_input(s, 3) && number(s, "is_causal") != 0; }},
    {"Attention", "needs a mask as long as the keys", mask_is_short},
    {"Attention", "has no softcap or softmax_precision",
     [](S s) { return model::float_attribute(*s.node, "softcap", 0) != 0 || number(s, "softmax_precision") != 0; }},
    {"Attention", "needs keys and values of one shape", [](S s) { return extents_differ(s.input(1).type, s.input(2).type); }},
    {"Attention", "takes only 4-D attention", [](S s) { return rank(s, 0, 4) != 4; }, {11, 2}},
    {"AveragePool LpPool MaxPool", "has no dilated pooling", is_dilated},
    {"AveragePool MaxPool", "pools in at most three dimensions", [](S s) { return numbers(s, "kernel_shape").size() > 3; }},
    {"BatchNormalization", "has no training mode", [](S s) { return number(s, "training_mode") != 0; }},
    {"Cast CastLike", "reaches 8-bit floats and 4-bit types only by quantizing",
     [](S s) { return is_quantized(element(s, 0)) || is_quantized(s.output(0).type.element()); }},
    {"Celu", "has Celu only for float32", [](S s) { return among(element(s, 0), {Proto::FLOAT16, Proto::BFLOAT16}); }},
    {"Clip", "cannot clip int8", [](S s) { return element(s, 0) == Proto::INT8; }},
    {"Clip", "needs constant bounds", [](S s) { return is_computed(s, 1) || is_computed(s, 2); }, {8, 2}},
    {"Conv ConvTranspose", "needs constant weights",
     [](S s) { return is_computed(s, 1) && !is_made_by(s, 1, "DequantizeLinear"); }, {8, 5}},
    {"Constant", "has no sparse constants", [](S s) { return model::find_attribute(*s.node, "sparse_value") != nullptr; }},
    {"CumSum", "needs a constant axis", [](S s) { return depends_on_data(s, 1); }, {10, 8}},
    {"DeformConv", "takes only 1-D and 2-D, with symmetric padding", [](S s) { return rank(s, 0, 4) > 4 || has_uneven_pads(s); }},
    {"DeformConv NonMaxSuppression RoiAlign", "has no bfloat16 form of this operator", has_bfloat16_input},
    {"DequantizeLinear QuantizeLinear", "needs a constant zero point of 0",
     [](S s) { return (depends_on_data(s, 2) && element(s, 2) != Proto::FLOAT8E4M3FN) || largest_constant(s, 2) != 0; }},
    {"DequantizeLinear QuantizeLinear", "does not quantize to uint8",
     [](S s) { return element(s, 0) == Proto::UINT8 || s.output(0).type.element() == Proto::UINT8; }},
    {"Dropout", "has no training mode", [](S s) { return is_computed(s, 2) || largest_constant(s, 2) != 0; }},
    {"Einsum", "takes only lower-case labels",
     [](S s) { return text(s, "equation").find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos; }},
    {"Einsum", "has no ellipses or diagonals", has_advanced_equation, {10, 12}},
    {"EyeLike", "needs a fixed shape", [](S s) { return has_dynamic_axis(s, 0, 0) || has_dynamic_axis(s, 0, 1); }},
    {"Gather GatherElements", "misreads negative indices", [](S s) { return has_negative_constant(s, 1) && !s.input(0).is_static; },
     {8, 2}, Verdict::kWrong},
    {"Gemm", "takes only matrices", [](S s) { return rank(s, 0, 2) != 2 || rank(s, 1, 2) != 2; }},
    {"GridSample", "has no 5-D GridSample", [](S s) { return rank(s, 0, rank(s, 1, 4)) == 5; }, {11, 2}},
    {"GridSample", "has no 5-D GridSample, which this one of unknown rank may be,",
     [](S s) { return s.opset >= 20 && rank(s, 0, rank(s, 1, -1)) == -1; }, {11, 2}},
    {"GridSample", "samples only in two or three dimensions", [](S s) { return !among(rank(s, 0, rank(s, 1, 4)), {4, 5}); }},
    {"GridSample", "has no bfloat16 GridSample", has_bfloat16_input, {11, 2}},
    {"GridSample", "needs the input and the grid to have one type",
     [](S s) { return element(s, 0) != Proto::UNDEFINED && element(s, 1) != Proto::UNDEFINED && element(s, 0) != element(s, 1); }},
    {"GridSample", "does not know the mode names of opset 20, and silently samples nearest,",
     [](S s) { return among<std::string>(text(s, "mode"), {"linear", "cubic"}); }, {11, 2}, Verdict::kWrong},
    {"GroupNormalization", "lacks the per-channel form of opset 21", [](S s) { return s.opset >= 21; }, {10, 9}},
    {"GRU LSTM RNN", "needs the same activations in both directions", directions_differ},
    {"Hardmax", "needs a fixed extent on the axis",
     [](S s) { return has_dynamic_axis(s, 0, number(s, "axis", s.opset < 13 ? 1 : -1)); }},
    {"If", "needs branch outputs of equal rank", branches_differ_in_rank},
    {"InstanceNormalization", "needs a constant scale and bias, and 3 to 5 axes",
     [](S s) { return is_computed(s, 1) || is_computed(s, 2) || rank(s, 0, 3) < 3 || rank(s, 0, 3) > 5; }, {8, 6}},
    {"LayerNormalization", "gives only the first output", has_later_output},
    {"Loop", "needs carried values to keep their shape", carried_shape_changes},
    {"LpNormalization LpPool", "has only the norms 1 and 2", [](S s) { return !among<int64_t>(number(s, "p", 2), {1, 2}); }},
    {"LSTM", "has no input_forget", [](S s) { return number(s, "input_forget") != 0; }},
    {"LSTM", "takes only layout 0", [](S s) { return number(s, "layout") != 0; }, {11, 2}},
    {"MatMul", "cannot multiply a vector by a batch of matrices", [](S s) { return rank(s, 0, 2) == 1 && rank(s, 1, 2) > 2; }},
    {"MaxPool", "does not give MaxPool's indices", has_later_output},
    {"Mod", "needs fmod=1 except for int32 and int64",
     [](S s) { return number(s, "fmod") == 0 && !among(element(s, 0), {Proto::INT32, Proto::INT64, Proto::UNDEFINED}); }},
    {"MultiscaleDeformableAttnPlugin_TRT", "has a stock plugin for it that takes only int32 shapes, and float32 or float16 throughout",
     misfits_stock_attention},
    {"NonMaxSuppression", "pads the selection to a fixed size", [](S /*s*/) { return true; }, {8, 5}, Verdict::kWrong},
    {"NonMaxSuppression", "would ignore the limit and the thresholds that mmcv has made attributes",
     [](S s) { return model::find_attribute(*s.node, "max_output_boxes_per_class") != nullptr; }, kNever, Verdict::kWrong},
    {"NonMaxSuppression", "has been reported slow at it, and considers at most 5000 boxes of each image",
     [](S /*s*/) { return true; }, kNever, Verdict::kSlow},
    {"OneHot", "needs a constant depth", [](S s) { return depends_on_data(s, 1); }},
    {"Pad", "pads only the last two axes, with zeros", pads_freely, {8, 2}},
    {"Pad", "has no wrap mode", [](S s) { return text(s, "mode") == "wrap"; }, {10, 0}},
    {"Pad", "needs constant axes", [](S s) { return is_computed(s, 3); }, {10, 4}},
    {"Range", "needs constants for a floating-point range",
     [](S s) { return model::is_float(element(s, 0)) && (is_computed(s, 0) || is_computed(s, 1) || is_computed(s, 2)); }, {8, 4}},
    {"Range", "has no 16-bit ranges", [](S s) { return among(element(s, 0), {Proto::FLOAT16, Proto::BFLOAT16}); }},
    {"Range", "cannot size a tensor by a floating-point input",
     [](S s) { return is_float_input(s, 0) || is_float_input(s, 1) || is_float_input(s, 2); }},
    {"Resize Upsample", "cannot size a tensor by a floating-point input", [](S s) { return is_float_input(s, s.opset < 11 ? 1 : 2); }},
    {kReductions, "needs the axes as an initializer", [](S s) { return is_computed(s, 1); }},
    {kReductions, "does not reduce booleans", [](S s) { return element(s, 0) == Proto::BOOL; }},
    {"Resize", "has no cubic mode", [](S s) { return text(s, "mode") == "cubic"; }, {8, 5}},
    {"Resize", "has no antialiasing", [](S s) { return number(s, "antialias") != 0; }},
    {"Resize", "has no tf_crop_and_resize or half_pixel_symmetric",
     [](S s) { return among<std::string>(text(s, "coordinate_transformation_mode"), {"tf_crop_and_resize", "half_pixel_symmetric"}); }},
    {"Resize", "can only stretch", [](S s) { return text(s, "keep_aspect_ratio_policy").starts_with("not_"); }},
    {"Resize", "needs computed scales for all axes, in order", scales_lack_axes},
    {"ReverseSequence", "needs fixed shapes", [](S s) { return s.input(0).type.has_dynamic_extent(); }, {8, 6}},
    {"RotaryEmbedding", "needs int64 positions", [](S s) { return element(s, 3) == Proto::INT32; }},
    {"ScatterElements", "has no reductions", [](S s) { return !among<std::string>(text(s, "reduction"), {"", "none"}); }, {10, 0}},
    {"ScatterElements", "has no mean reduction", [](S s) { return text(s, "reduction") == "mean"; }},
    {"ScatterND", "has no reductions", [](S s) { return !among<std::string>(text(s, "reduction"), {"", "none"}); }},
    {"ScatterND", "refuses even reduction=\"none\"", [](S s) { return text(s, "reduction") == "none"; }, {10, 9}},
    {"Slice", "needs constant axes", [](S s) { return is_computed(s, 3); }, {10, 3}},
    {"Split", "needs constant sizes", [](S s) { return is_computed(s, 1); }, {8, 2}},
    {"Squeeze Unsqueeze", "needs constant axes", [](S s) { return depends_on_data(s, 1); }, {10, 7}},
    {"STFT", "needs the step and the window as initializers", [](S s) { return is_computed(s, 1) || is_computed(s, 2); }},
    {"STFT", "takes only real float32 signals",
     [](S s) { return !among(element(s, 0), {Proto::FLOAT, Proto::UNDEFINED}) || (rank(s, 0, 0) == 3 && s.input(0).type.extents()[2] == 2); }},
    {"TensorScatter", "takes only a linear, 4-D cache on axis -2",
     [](S s) { return rank(s, 0, 4) != 4 || !among<int64_t>(number(s, "axis", -2), {-2, 2}) || text(s, "mode") == "circular"; }},
    {"TopK", "needs a constant K", [](S s) { return is_computed(s, 1); }, {8, 6}},
    {"TopK", "finds at most 3840 elements", [](S s) { return number(s, "k") > 3840 || largest_constant(s, 1) > 3840; }},
};
// clang-format on

}  // namespace

void append_restrictions(const Site& site, std::vector<Problem>& problems) {
  static const auto index = [] {
    std::multimap<std::string, const Rule*> by_name;
    for (const Rule& rule : kRules) {
      for (const std::string& name : split(rule.op_types, ' ')) {
        by_name.emplace(name, &rule);
      }
    }
    return by_name;
  }();
  for (const std::string& name : {std::string("*"), site.node->op_type()}) {
    for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) {
      const Rule& rule = *entry->second;
      if (rule.holds(site)) {
        problems.push_back({rule.verdict, "TensorRT " + std::string(rule.reason), rule.fixed_in});
      }
    }
  }
}

}  // namespace plugsmith::target
