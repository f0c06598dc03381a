#include "target/restrictions.h"

#include <map>

#include "base/text.h"
#include "model/loops.h"
#include "target/conditions.h"
#include "target/control_flow.h"
#include "target/misreadings.h"

namespace plugsmith::target {
namespace {

using namespace conditions;

struct Rule {
  std::string_view op_types;  ///< "*" for all
  std::string_view reason;    ///< Follows "TensorRT "
  bool (*holds)(S);
  Release fixed_in = kNever;
  Verdict verdict = Verdict::kRefused;
  Release lost_in = {};
  bool is_tolerable = false;
};

/// Some importers mix in float32 constants. Only a weakly typed network converts those, and from this release on,
/// plugsmith's engines are strongly typed.
constexpr Release kStronglyTyped = {10, 0};

constexpr std::string_view kReductions =
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare";

constexpr std::string_view kRandomTensors = "RandomNormal RandomNormalLike RandomUniform RandomUniformLike";

// clang-format off
const Rule kRules[] = {
    {"*", "takes uint8 only to cast it", [](S s) { return computes_on(s, is_uint8); }},
    {"*", "has uint8 only as the model's inputs and outputs", has_inner_uint8},
    {"*", "makes uint8 constants int32, which this output is not", gives_widened_uint8},
    {"*", "takes int8 constants only to dequantize them", misuses_int8_constant},
    {"*", "takes no shape from values that change inside a loop", has_varying_shape},
    {"*", "cannot size a tensor by an input that is not int32 or int64", is_sized_by_data_input},
    {"Add Div Max Min Mul Sub Where", "builds no branch whose output broadcasts two dynamic extents", broadcasts_in_branch},
    {"ArgMax ArgMin", "takes no vector", [](S s) { return rank(s, 0, 2) == 1; }},
    {"ArgMax ArgMin", "does not search integers", [](S s) { return is_integer(element(s, 0)); }, {8, 6}},
    {"Attention", "takes no past, present or QK tensors",
     [](S s) { return has_input(s, 4) || has_input(s, 5) || has_later_output(s); }},
    {"Attention", "takes no nonpad_kv_seqlen", [](S s) { return has_input(s, 6); }, {11, 2}},
    {"Attention", "ignores nonpad_kv_seqlen", [](S s) { return has_input(s, 6); }, kNever, Verdict::kWrong, {11, 2}},
    {"Attention", "takes no mask together with is_causal", [](S s) { return has_input(s, 3) && number(s, "is_causal") != 0; }},
    {"Attention", "needs a mask as long as the keys", mask_is_short},
    {"Attention", "has no softcap or softmax_precision",
     [](S s) { return model::float_attribute(*s.node, "softcap", 0) != 0 || number(s, "softmax_precision") != 0; }},
    {"Attention", "needs keys and values of one shape", [](S s) { return extents_differ(s.input(1).type, s.input(2).type); }},
    {"Attention", "takes only 4-D attention", [](S s) { return rank(s, 0, 4) != 4; }, {11, 2}},
    {"AveragePool LpPool MaxPool", "has no dilated pooling", is_dilated},
    {"AveragePool LpPool MaxPool", "keeps a last window that starts in the padding", may_keep_padded_window, kNever, Verdict::kWrong},
    {"AveragePool MaxPool", "pools in at most three dimensions", [](S s) { return numbers(s, "kernel_shape").size() > 3; }},
    {"AveragePool LpPool MaxPool", "takes no window of that size", [](S s) { return has_large_window(numbers(s, "kernel_shape")); }},
    {"BatchNormalization", "has no training mode", [](S s) { return number(s, "training_mode") != 0; }},
    {"BatchNormalization", "needs statistics of the input's type", has_mixed_types, {10, 7}, Verdict::kRefused, kStronglyTyped},
    {"Cast CastLike", "reaches 8-bit floats and 4-bit types only by quantizing",
     [](S s) { return is_quantized(element(s, 0)) || is_quantized(s.output(0).type.element()); }},
    {"Celu", "has Celu only for float32", [](S s) { return is_16_bit(element(s, 0)); }},
    {"Clip", "cannot clip int8", [](S s) { return element(s, 0) == Proto::INT8; }},
    {"Clip", "needs constant bounds", [](S s) { return is_computed(s, 1) || is_computed(s, 2); }, {8, 2}},
    {"Clip", "gives the lower bound where it exceeds the upper", has_crossed_bounds, kNever, Verdict::kWrong},
    {"Conv", "needs kernel_shape beside computed weights", lacks_kernel_shape, {11, 2}},
    {"Conv ConvTranspose", "needs constant weights",
     [](S s) { return is_computed(s, 1) && !is_made_by(s, 1, "DequantizeLinear"); }, {8, 5}},
    {"Conv ConvTranspose", "needs weights of a fixed shape", [](S s) { return any_follows_input(s, 1, 0); }},
    {"Conv ConvTranspose", "convolves in at most three dimensions", [](S s) { return rank(s, 1, 0) > 5; }},
    {"Conv ConvTranspose", "takes no window of that size", [](S s) { return has_large_window(kernel_of(s)); }},
    {"ConvTranspose", "needs a fixed number of channels", [](S s) { return follows_input(s, 0, 1); }},
    {"ConvTranspose", "needs an output_shape that cropping a result of fixed size gives", misses_output_shape},
    {"Constant", "has no sparse constants", [](S s) { return model::find_attribute(*s.node, "sparse_value") != nullptr; }},
    {"CumSum", "needs the axis as an initializer", [](S s) { return is_computed(s, 1); }, {10, 8}},
    {"DeformConv", "takes only 1-D and 2-D, with symmetric padding", [](S s) { return rank(s, 0, 4) > 4 || has_uneven_pads(s); }},
    {"DeformConv ModulatedDeformConv2d", "swaps the height and the width of unequal strides, pads and dilations", has_unequal_pair,
     kNever, Verdict::kWrong},
    {"ConvTranspose DeformConv GlobalLpPool HardSwish LpNormalization LpPool Mish NonMaxSuppression RoiAlign",
     "has no bfloat16 form of this operator", has_bfloat16_input},
    {"DepthToSpace Resize SpaceToDepth TensorScatter Upsample", "has no boolean form of this operator",
     [](S s) { return element(s, 0) == Proto::BOOL; }},
    {"Einsum Gemm MatMul PRelu ReduceL2 ReduceLogSum ReduceLogSumExp Resize TensorScatter Upsample",
     "has no integer form of this operator", [](S s) { return is_integer(element(s, 0)); }},
    {"DequantizeLinear Relu", "has no int32 form of this operator", [](S s) { return element(s, 0) == Proto::INT32; }},
    {"Einsum TensorScatter", "has no int8 form of this operator", [](S s) { return element(s, 0) == Proto::INT8; }},
    {"DequantizeLinear QuantizeLinear", "needs positive scales for int8",
     [](S s) { return (element(s, 0) == Proto::INT8 || s.output(0).type.element() == Proto::INT8) && smallest_constant(s, 1) <= 0; }},
    {"DequantizeLinear QuantizeLinear", "has blocks only on the last two axes", blocks_outer_axis},
    {"DequantizeLinear QuantizeLinear", "needs a constant zero point of 0",
     [](S s) { return (depends_on_data(s, 2) && element(s, 2) != Proto::FLOAT8E4M3FN) || largest_constant(s, 2) != 0; }},
    {"DequantizeLinear QuantizeLinear", "does not quantize to uint8",
     [](S s) { return element(s, 0) == Proto::UINT8 || s.output(0).type.element() == Proto::UINT8; }},
    {"DequantizeLinear QuantizeLinear", "needs constant scales for int8",
     [](S s) { return depends_on_data(s, 1) && number(s, "block_size") == 0 && (element(s, 0) == Proto::INT8 || s.output(0).type.element() == Proto::INT8); }},
    {"DequantizeLinear QuantizeLinear", "takes axis 0 for the default, which is 1", lacks_axis_of_scales, kNever, Verdict::kWrong},
    {"Div", "may compute a transform's bin as exactly 0, whose phase is then NaN", takes_phase_of_transform, kNever, Verdict::kWrong},
    {"Dropout", "has no training mode", [](S s) { return is_computed(s, 2) || largest_constant(s, 2) != 0; }},
    {"Einsum", "takes only lower-case labels",
     [](S s) { return text(s, "equation").find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos; }},
    {"Einsum", "has no ellipses or diagonals", has_advanced_equation, {10, 12}},
    {"Einsum", "does not broadcast", broadcasts_label, {10, 12}},
    {"EyeLike", "needs a fixed shape", [](S s) { return has_dynamic_axis(s, 0, 0) || has_dynamic_axis(s, 0, 1); }},
    {"Gather GatherElements", "misreads negative indices", [](S s) { return smallest_constant(s, 1) < 0 && !s.input(0).is_static; },
     {8, 2}, Verdict::kWrong},
    {"Gemm", "takes only matrices", [](S s) { return rank(s, 0, 2) != 2 || rank(s, 1, 2) != 2; }},
    {"GlobalLpPool", "takes no absolute values for an odd norm", sums_signed_powers, kNever, Verdict::kWrong},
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
    {"GRU LSTM RNN", "takes no sequence lengths with 16-bit floats", [](S s) { return is_16_bit(element(s, 0)) && has_input(s, 4); },
     kNever, Verdict::kRefused, kStronglyTyped},
    {"GRU LSTM RNN", "ignores the layout, and takes the batch for time", [](S s) { return number(s, "layout") != 0; }, kNever, Verdict::kWrong},
    {"GRU", "has no bfloat16 GRU", has_bfloat16_input, kNever, Verdict::kRefused, kStronglyTyped},
    {"Hardmax", "needs a fixed extent on the axis",
     [](S s) { return has_dynamic_axis(s, 0, number(s, "axis", s.opset < 13 ? 1 : -1)); }},
    {"If", "needs branch outputs of equal rank", branches_differ_in_rank},
    {"If", "needs branch outputs of equal shape", branches_differ_in_shape, {10, 11}},
    {"If", "builds no branches of different shapes that have dynamic extents", branches_differ_in_dynamic_shape, {11, 2}},
    {"If", "builds no If of dynamic shapes inside another", is_dynamic_inner_choice},
    {"InstanceNormalization", "has no bfloat16 form of this operator", has_bfloat16_input, {11, 2}},
    {"InstanceNormalization", "needs a constant scale and bias, and 3 to 5 axes",
     [](S s) { return is_computed(s, 1) || is_computed(s, 2) || rank(s, 0, 3) < 3 || rank(s, 0, 3) > 5; }, {8, 6}},
    {"LayerNormalization", "gives only the first output", has_later_output},
    {"Loop", "needs carried values to keep their shape", [](S s) { return number(s, model::kReshapesAttribute) != 0; }},
    {"Loop", "makes scan outputs as long as the trip count, even if the condition ends the loop early", pads_scan_outputs,
     kNever, Verdict::kWrong},
    {"Loop", "needs a first condition if the body reads it", reads_absent_condition},
    {"Loop", "needs a trip count if the body reads its iteration", reads_absent_iteration},
    {"Loop", "needs a trip count for the length of scan outputs", lacks_length_of_scan_outputs},
    {"Loop Scan", "fails on many loops in a branch whose bodies read tensors from around them", captures_in_branch},
    {"LpNormalization LpPool", "has only the norms 1 and 2", [](S s) { return !among<int64_t>(number(s, "p", 2), {1, 2}); }},
    {"LRN", "needs an odd size below 16, and four axes or more",
     [](S s) { return number(s, "size") % 2 == 0 || number(s, "size") > 15 || rank(s, 0, 4) < 4; }},
    {"LSTM", "has no input_forget", [](S s) { return number(s, "input_forget") != 0; }},
    {"MatMul", "cannot multiply a vector by a batch of matrices", [](S s) { return rank(s, 0, 2) == 1 && rank(s, 1, 2) > 2; }},
    {"MaxPool", "does not give MaxPool's indices", has_later_output},
    {"MeanVarianceNormalization", "has this operator only for float32", [](S s) { return is_16_bit(element(s, 0)); },
     kNever, Verdict::kRefused, kStronglyTyped},
    {"MeanVarianceNormalization", "ignores epsilon",
     [](S s) { return model::float_attribute(*s.node, "epsilon", 1e-9F) != 1e-9F; }, kNever, Verdict::kWrong},
    {"Mod", "needs fmod=1 except for int32 and int64",
     [](S s) { return number(s, "fmod") == 0 && !among(element(s, 0), {Proto::INT32, Proto::INT64, Proto::UNDEFINED}); }},
    {"ModulatedDeformConv2d PillarScatterPlugin", "has a stock plugin for it that takes no bfloat16 or int64",
     [](S s) { return has_bfloat16_input(s) || element(s, 1) == Proto::INT64 || element(s, 2) == Proto::INT64; }},
    {"MultiscaleDeformableAttnPlugin_TRT", "has a stock plugin for it that takes only int32 shapes, and float32 or float16 throughout",
     misfits_stock_attention},
    {"NonMaxSuppression NonZero", "allows no data-dependent size inside If or Loop", [](S s) { return s.in_subgraph(); }},
    {"NonMaxSuppression", "pads the selection to a fixed size", [](S /*s*/) { return true; }, {8, 5}, Verdict::kWrong},
    {"NonMaxSuppression", "would ignore the limit and the thresholds that mmcv has made attributes",
     [](S s) { return model::find_attribute(*s.node, "max_output_boxes_per_class") != nullptr; }, kNever, Verdict::kWrong},
    {"NonMaxSuppression", "considers at most 5000 boxes of each image", keeps_too_many_boxes, kNever, Verdict::kWrong},
    {"NonMaxSuppression", "considers at most 5000 boxes of each image", may_miss_boxes, kNever, Verdict::kWrong, {}, true},
    {"NonMaxSuppression", "orders an image's rows by score, across classes", [](S s) { return extent(s, 1, 1) > 1; },
     kNever, Verdict::kWrong, {}, true},
    {"NonMaxSuppression", "has been reported slow at it, and considers at most 5000 boxes of each image",
     [](S /*s*/) { return true; }, kNever, Verdict::kSlow, {}, true},
    {"OneHot", "needs a constant depth", [](S s) { return depends_on_data(s, 1); }},
    {"Pad", "pads only the last two axes, with zeros", pads_freely, {8, 2}},
    {"Pad", "has no wrap mode", [](S s) { return text(s, "mode") == "wrap"; }, {10, 0}},
    {"Pad", "takes no negative constant pads", has_negative_pads, {11, 2}},
    {"Pad", "needs constant axes", [](S s) { return is_computed(s, 3); }, {10, 4}},
    {"PillarScatterPlugin", "has a stock plugin for it that assumes 64 channels", [](S s) { return extent(s, 0, 2) != 64; },
     kNever, Verdict::kWrong},
    {"Pow", "takes no integer base", [](S s) { return is_integer(element(s, 0)); }, {10, 12}},
    {"Pow", "takes no integer exponent", [](S s) { return is_integer(element(s, 1)); }, {10, 8}},
    {"QuantizeLinear", "quantizes only floating-point tensors, by floating-point scales",
     [](S s) { return element(s, 0) == Proto::INT32 || element(s, 1) == Proto::INT32; }},
    {"QuantizeLinear", "takes no 16-bit scale from float32 to an 8-bit float",
     [](S s) { return element(s, 0) == Proto::FLOAT && is_16_bit(element(s, 1)) && s.output(0).type.element() == Proto::FLOAT8E4M3FN; },
     kNever, Verdict::kRefused, kStronglyTyped},
    {kRandomTensors, "draws only float32 and float16", [](S s) { return !among<int64_t>(number(s, "dtype", Proto::FLOAT), {Proto::FLOAT, Proto::FLOAT16}); }},
    {kRandomTensors, "ignores the seed", [](S s) { return model::find_attribute(*s.node, "seed") != nullptr; }, kNever, Verdict::kWrong},
    {"RandomNormalLike RandomUniformLike", "takes no constant's shape", [](S s) { return s.input(0).is_constant; }, {10, 11}},
    {"Range", "needs constants for a floating-point range",
     [](S s) { return model::is_float(element(s, 0)) && (is_computed(s, 0) || is_computed(s, 1) || is_computed(s, 2)); }, {8, 4}},
    {"Range", "has no 16-bit ranges", [](S s) { return is_16_bit(element(s, 0)); }},
    {kReductions, "needs the axes as an initializer", [](S s) { return is_computed(s, 1); }},
    {kReductions, "does not reduce booleans", [](S s) { return element(s, 0) == Proto::BOOL; }},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare", "takes a reduction over no axes for a copy", reduces_no_axis,
     kNever, Verdict::kWrong},
    {"Reshape", "builds no Reshape that only hands a loop's output to the model's", only_renames_loop_output},
    {"Resize", "has no cubic mode", [](S s) { return text(s, "mode") == "cubic"; }, {8, 5}},
    {"Resize", "builds no cubic Resize of dynamic shapes in a model with control flow", [](S s) { return text(s, "mode") == "cubic" && (s.input(0).type.has_dynamic_extent() || s.output(0).type.has_dynamic_extent()) && has_control_flow(s); }},
    {"Resize", "has no antialiasing", [](S s) { return number(s, "antialias") != 0; }},
    {"Resize", "has no tf_crop_and_resize or half_pixel_symmetric",
     [](S s) { return among<std::string>(text(s, "coordinate_transformation_mode"), {"tf_crop_and_resize", "half_pixel_symmetric"}); }},
    {"Resize Upsample", "interpolates linearly only on the last three axes",
     [](S s) { return text(s, "mode").ends_with("linear") && resizes_outer_axis(s, 3); }},
    {"Resize", "interpolates cubically only on the last two axes", [](S s) { return text(s, "mode") == "cubic" && resizes_outer_axis(s, 2); }},
    {"Resize", "has tf_half_pixel_for_nn only with round_prefer_floor",
     [](S s) { return text(s, "coordinate_transformation_mode") == "tf_half_pixel_for_nn" &&
                      !among<std::string>(text(s, "nearest_mode"), {"", "round_prefer_floor"}); }},
    {"Resize", "can only stretch", [](S s) { return text(s, "keep_aspect_ratio_policy").starts_with("not_"); }},
    {"Resize", "needs computed scales for all axes, in order", scales_lack_axes},
    {"ReverseSequence", "needs fixed shapes", [](S s) { return s.input(0).type.has_dynamic_extent(); }, {8, 6}},
    {"RotaryEmbedding", "needs int64 positions", [](S s) { return element(s, 3) == Proto::INT32; }},
    {"RotaryEmbedding", "needs heads and caches of a fixed size", [](S s) { return follows_input(s, 0, -1) || follows_input(s, 1, -1); }},
    {"ScatterElements", "has no reductions", [](S s) { return !among<std::string>(text(s, "reduction"), {"", "none"}); }, {10, 0}},
    {"ScatterElements", "has no mean reduction", [](S s) { return text(s, "reduction") == "mean"; }},
    {"Scan", "needs a state to scan with", [](S s) { return s.node->input_size() <= number(s, "num_scan_inputs"); }},
    {"Scatter ScatterElements", "takes no more indices than the data has along the axis", scatters_more_than_fits},
    {"ScatterND", "has no reductions", [](S s) { return !among<std::string>(text(s, "reduction"), {"", "none"}); }},
    {"ScatterND", "refuses even reduction=\"none\"", [](S s) { return text(s, "reduction") == "none"; }, {10, 9}},
    {"Slice", "needs constant axes", [](S s) { return is_computed(s, 3); }, {10, 3}},
    {"Slice", "needs axes, unless it cuts all of them", slices_first_axes},
    {"Hardmax LogSoftmax Softmax", "takes no vector", [](S s) { return s.opset >= 13 && rank(s, 0, 2) == 1; }},
    {"Split", "needs constant sizes", [](S s) { return is_computed(s, 1); }, {8, 2}},
    {"Squeeze Unsqueeze", "needs the axes as an initializer", [](S s) { return is_computed(s, 1); }, {10, 7}},
    {"Squeeze", "needs axes to squeeze a dynamic shape",
     [](S s) { return !has_input(s, 1) && numbers(s, "axes").empty() && has_input(s, 0) && (has_extent_from_input(s) || may_be_dynamic_in_dead_branch(s)); }, {11, 2}},
    {"STFT", "needs the step, the window and the length as initializers",
     [](S s) { return is_computed(s, 1) || is_computed(s, 2) || is_computed(s, 3); }},
    {"STFT", "takes only real float32 signals",
     [](S s) { return !among(element(s, 0), {Proto::FLOAT, Proto::UNDEFINED}) || (rank(s, 0, 0) == 3 && (s.input(0).type.extents()[2] == 2 || follows_input(s, 0, 2))); }},
    {"TensorScatter", "takes only a linear, 4-D cache on axis -2",
     [](S s) { return rank(s, 0, 4) != 4 || !among<int64_t>(number(s, "axis", -2), {-2, 2}) || text(s, "mode") == "circular"; }},
    {"TensorScatter", "needs a cache of a fixed length", [](S s) { return follows_input(s, 0, -2); }},
    {"TopK", "needs a constant K", [](S s) { return is_computed(s, 1); }, {8, 6}},
    {"TopK", "finds at most 3840 elements", [](S s) { return top_count(s) > 3840; }},
    {"TopK", "finds at most 3840 elements, and this sorts an axis of any length", sorts_dynamic_axis},
    {"Trilu", "keeps the lower triangle unless upper is given", [](S s) { return model::find_attribute(*s.node, "upper") == nullptr; },
     kNever, Verdict::kWrong},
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
        problems.push_back(
            {rule.verdict, "TensorRT " + std::string(rule.reason), rule.fixed_in, rule.lost_in, rule.is_tolerable});
      }
    }
  }
}

}  // namespace plugsmith::target
