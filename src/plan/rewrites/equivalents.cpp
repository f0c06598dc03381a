// Other spellings of single nodes.
#include <numeric>

#include "model/definitions.h"
#include "model/weights.h"
#include "plan/legacy.h"
#include "plan/rewrites/round.h"
#include "target/conditions.h"
#include "target/control_flow.h"
#include "target/misreadings.h"

namespace plugsmith::plan {
namespace {

using target::conditions::number;

/// One node. Each function gives what it did, or null.
class Respelling {
 public:
  Respelling(Round& round, size_t index)
      : round_(round), graph_(round.graph), index_(index), site_(round.site(index)), node_(graph_.edit(index)) {}

  /// For a node that no plugin can stand for, even if the user has chosen it.
  const char* of_necessity(const Diagnosis& diagnosis) {
    if (const char* how = rewrite_legacy(graph_, index_, diagnosis)) {
      return how;
    }
    if (is("Constant") && model::find_attribute(node_, "sparse_value") != nullptr) {
      graph_.add(index_, model::make_constant(node_.output(0), model::values_of_constant(node_).value()));
      graph_.remove(index_);
      return "to a dense constant";
    }
    const std::set<model::Element> lacked = {Proto::UINT8, Proto::INT16, Proto::UINT16, Proto::UINT32, Proto::UINT64};
    if (model::reads_only_shape(node_) && lacked.contains(site_.input(0).type.element()) &&
        (!diagnosis.is_selected || site_.scope->makes_shape(index_))) {
      node_.set_input(0, graph_.add_cast(index_, node_.input(0), Proto::FLOAT));
      return "to measure a float32 copy";
    }
    return nullptr;
  }

  /// An edit of the attributes or the outputs, if the target then objects less.
  const char* by_attributes() {
    Trial trial(site_);
    const std::string before = trial.objection(round_.target());
    const char* how = edit_attributes(trial.node);
    const std::string after = how != nullptr ? trial.objection(round_.target()) : before;
    if (after == before || (!after.empty() && round_.obstacle(index_)->remedy == Remedy::kTuned)) {
      return nullptr;
    }
    graph_.may_drop_around(index_);
    *node_.mutable_attribute() = trial.node.attribute();
    *node_.mutable_output() = trial.node.output();
    return how;
  }

  const char* by_inputs() {
    if (is("Pow") && has_small_integer_exponent()) {
      graph_.may_drop(node_.input(1));
      node_.set_input(1, graph_.add_constant(index_, site_.constant(1)->converted(site_.input(0).type.element())));
      return "to take its exponent in its base's type";
    }
    if (is("GlobalLpPool") && target::sums_signed_powers(site_)) {
      node_.set_input(0, graph_.add(index_, "Abs", {node_.input(0)}));
      return "to pool absolute values";
    }
    if (is("Slice") && target::conditions::slices_first_axes(site_)) {
      std::vector<int64_t> axes(site_.input(1).type.extents()[0]);
      std::iota(axes.begin(), axes.end(), 0);
      const std::string given =
          graph_.add_constant(index_, model::integer_array({std::ssize(axes)}, axes, site_.input(1).type.element()));
      *(node_.input_size() > 3 ? node_.mutable_input(3) : node_.add_input()) = given;
      return "with its axes";
    }
    if (is("GRU LSTM RNN") && number(site_, "layout") != 0) {
      put_time_first();
      return "to layout 0, between transposes";
    }
    const bool has_data_scales =
        is("Upsample") || (is("Resize") && !model::has_input(node_, 3));  // The builder fails on those.
    const bool is_declared = site_.output(0).type.rank() && !site_.output(0).type.has_dynamic_extent();
    if (round_.can_write() && !round_.target().is_legacy() && !is_declared && !has_data_scales &&
        target::is_sized_by_data_input(site_)) {
      compute_sizes_on_device();
      return "to compute its size on the device";
    }
    return nullptr;
  }

  /// Other nodes in its place.
  const char* by_others() {
    Writer writer = graph_.writer(index_);
    const auto [result, how] = round_.can_write() ? equivalent(writer) : std::pair<Value, const char*>();
    if (result) {
      round_.replace(index_, writer, {result}, how);
    }
    return how;
  }

 private:
  bool is(std::string_view op_types) const { return model::is_standard(*site_.node, op_types); }

  bool is_unread(const std::string& name) const {
    return !site_.scope->is_output(name) && site_.scope->readers(name).empty();
  }

  const char* edit_attributes(onnx::NodeProto& node) const {
    if (is("LayerNormalization MaxPool") && node.output_size() > 1 &&
        std::all_of(node.output().begin() + 1, node.output().end(),
                    [&](const auto& name) { return is_unread(name); })) {
      node.mutable_output()->DeleteSubrange(1, node.output_size() - 1);
      return "without the outputs that nothing reads";
    }
    if ((is("GridSample") && model::string_attribute(node, "mode", "") == "linear") ||
        (is("ScatterND") && model::string_attribute(node, "reduction", "") == "none")) {
      model::erase_attribute(node, is("GridSample") ? "mode" : "reduction");
      return "without the attribute that says its default";
    }
    if ((is("Trilu") && model::find_attribute(node, "upper") == nullptr) ||
        (is("DequantizeLinear QuantizeLinear") && target::conditions::lacks_axis_of_scales(site_))) {
      model::set_attribute(node, attribute(is("Trilu") ? "upper" : "axis", 1));
      return "with its default written out";
    }
    if (const model::Type& weights = site_.input(1).type;
        is("Conv") && target::lacks_kernel_shape(site_) && weights.rank() > 2 && !weights.has_dynamic_extent()) {
      model::set_attribute(node, attribute("kernel_shape", target::conditions::kernel_of(site_)));
      return "with its kernel_shape";
    }
    if (is("AveragePool LpPool MaxPool") && target::may_keep_padded_window(site_) &&
        target::rounds_down_anyway(site_)) {
      model::erase_attribute(node, "ceil_mode");
      return "without ceil_mode, which adds no window here";
    }
    return nullptr;
  }

  /// Whether a Pow's exponent is a constant integer that its base's type holds exactly.
  bool has_small_integer_exponent() const {
    constexpr double kLargestExact = 256;  // In bfloat16
    return model::is_float(site_.input(0).type.element()) &&
           target::conditions::is_integer(site_.input(1).type.element()) && site_.constant(1) &&
           target::conditions::largest_constant(site_, 1) <= kLargestExact;
  }

  void put_time_first() {
    const onnx::AttributeProto swap = attribute("perm", std::vector<int64_t>{1, 0, 2});
    const onnx::AttributeProto of_steps = attribute("perm", std::vector<int64_t>{2, 0, 1, 3});
    for (const int input : {0, 5, 6}) {  // The sequence, and the first states
      if (model::has_input(node_, input)) {
        node_.set_input(input, graph_.add(index_, "Transpose", {node_.input(input)}, {swap}));
      }
    }
    for (int output = 0; output < node_.output_size(); ++output) {
      if (model::has_output(node_, output)) {
        graph_.add(index_, model::make_node("Transpose", {graph_.divert_output(index_, output, "_time_first")},
                                            {site_.node->output(output)}, {output == 0 ? of_steps : swap}));
      }
    }
    model::erase_attribute(node_, "layout");
  }

  /// TensorRT has no TopK for the host, so all that comes before one stays on the device.
  void compute_sizes_on_device() {
    Writer writer = graph_.writer(index_);
    for (const int input : target::shape_operands(*site_.node)) {
      if (target::follows_from_data_input(site_, input)) {
        const Values operands = {unsqueeze(input_of(writer, site_, input), {-1}), writer.integers({1})};
        node_.set_input(input, squeeze(writer.ops("TopK", 2, operands)[0], {-1}).name);
      }
    }
    graph_.add(index_, writer);
  }

  std::pair<Value, const char*> equivalent(Writer& writer) const {
    const Value x = input_of(writer, site_, 0);
    const model::Extents extents = site_.input(0).type.extents();
    if (is("ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare") && target::reduces_no_axis(site_)) {
      return {is("ReduceSumSquare") ? x * x : unary(is("ReduceLogSum") ? "Log" : "Abs", x),
              "to its function of each element"};
    }
    if (is("Squeeze") && !model::has_input(node_, 1) && node_.attribute().empty() && site_.input(0).type.rank()) {
      std::vector<int64_t> axes(extents.size());
      std::iota(axes.begin(), axes.end(), 0);
      std::erase_if(axes, [&](int64_t axis) { return extents[axis] != 1; });
      return {squeeze(x, axes), "with its axes, which are those of fixed extent 1"};
    }
    if (is("MatMul") && extents.size() == 1 && site_.input(1).type.rank() > 2) {
      return {squeeze(matmul(unsqueeze(x, {0}), input_of(writer, site_, 1)), {-2}), "to multiply a matrix of one row"};
    }
    if (is("Hardmax LogSoftmax Softmax") && extents.size() == 1) {
      return {squeeze(unary(node_.op_type(), unsqueeze(x, {0}), {attribute("axis", 1)}), {0}),
              "to take a matrix of one row"};
    }
    if (is("ArgMax ArgMin") && extents.size() == 1) {
      model::Attributes attributes = model::attributes_among(node_, "keepdims select_last_index");
      attributes.push_back(attribute("axis", 1));
      return {squeeze(writer.op(node_.op_type(), {unsqueeze(x, {0})}, attributes), {0}), "to take a matrix of one row"};
    }
    if (is("Reshape") && target::only_renames_loop_output(site_)) {
      return {unary("Identity", x), "to Identity"};
    }
    if (is("Div") && target::takes_phase_of_transform(site_)) {
      const Value real = input_of(writer, site_, 1);
      const Value is_origin = both(equal(x, x.like(0)), equal(real, x.like(0)));
      return {x / where(is_origin, x.like(1), real), "to give 0 for 0 / 0, as atan2 does"};
    }
    if (is("Relu") && x.element == Proto::INT32) {
      return {maximum(x, x.like(0)), "to Max"};
    }
    if (is("Clip") && target::has_crossed_bounds(site_)) {
      return {minimum(maximum(x, input_of(writer, site_, 1)), input_of(writer, site_, 2)), "to Max and Min"};
    }
    return {};
  }

  Round& round_;
  model::Graph& graph_;
  size_t index_;
  const model::Site& site_;
  onnx::NodeProto& node_;
};

}  // namespace

void respell_nodes(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const Diagnosis* diagnosis = round.obstacle(index);
    if (diagnosis == nullptr || !model::is_standard(diagnosis->domain)) {
      continue;
    }
    Respelling node(round, index);
    const bool has_plugin = diagnosis->remedy != Remedy::kNone;
    const bool is_open = round.open(index) != nullptr;
    const char* how = has_plugin ? nullptr : node.of_necessity(*diagnosis);
    if (how == nullptr && is_open) {
      how = node.by_attributes();
    }
    if (how == nullptr && is_open && !has_plugin) {
      how = node.by_inputs();
    }
    if (how == nullptr && is_open && !has_plugin) {
      how = node.by_others();
    }
    if (how != nullptr) {
      round.cure(index, how);
      index = round.graph.end_of(index) - 1;  // The edit may have reached into its subgraphs.
    }
  }
}

}  // namespace plugsmith::plan
