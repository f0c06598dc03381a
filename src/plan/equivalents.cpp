#include "plan/equivalents.h"

#include <onnx/defs/attr_proto_util.h>

#include "model/definitions.h"
#include "target/conditions.h"
#include "target/misreadings.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

void erase_attribute(onnx::NodeProto& node, const std::string& name) {
  node.mutable_attribute()->erase(std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name));
}

/// For a node whose first output is about to change: see label_of.
void keep_label(model::Graph& graph, onnx::NodeProto& node) {
  if (node.name().empty()) {
    node.set_name(graph.node_names.fresh(model::label_of(node)));
  }
}

/// Gives one of the node's outputs a new name, and gives the old one.
std::string divert_output(model::Graph& graph, onnx::NodeProto& node, int output, const std::string& suffix) {
  keep_label(graph, node);
  return std::exchange(*node.mutable_output(output), graph.tensor_names.fresh(node.output(output) + suffix));
}

void put_time_first(model::Graph& graph, size_t index) {
  onnx::NodeProto& node = graph.edit(index);
  const onnx::AttributeProto swap = onnx::MakeAttribute("perm", std::vector<int64_t>{1, 0, 2});
  const onnx::AttributeProto of_steps = onnx::MakeAttribute("perm", std::vector<int64_t>{2, 0, 1, 3});
  for (const int input : {0, 5, 6}) {  // The sequence, and the first states
    if (model::has_input(node, input)) {
      node.set_input(input, graph.add(index, "Transpose", {node.input(input)}, {swap}));
    }
  }
  for (int output = 0; output < node.output_size(); ++output) {
    if (model::has_output(node, output)) {
      const std::string name = divert_output(graph, node, output, "_time_first");
      graph.add(index, model::make_node("Transpose", {node.output(output)}, {name}, {output == 0 ? of_steps : swap}));
    }
  }
  erase_attribute(node, "layout");
}

/// What a reduction does to an element that is alone.
const std::map<std::string, std::string> kElementFunctions = {
    {"ReduceL1", "Abs"}, {"ReduceL2", "Abs"}, {"ReduceLogSum", "Log"}, {"ReduceSumSquare", "Mul"}};

void apply_to_each_element(model::Graph& graph, size_t index) {
  const onnx::NodeProto& node = graph.edit(index);
  const std::string& function = kElementFunctions.at(node.op_type());
  graph.add(index, model::make_node(function, std::vector(function == "Mul" ? 2 : 1, node.input(0)), {node.output(0)}));
  graph.remove(index);
}

template <class List>
void move_last_to(List& list, int position) {
  for (int index = list.size() - 1; index > position; --index) {
    list.SwapElements(index, index - 1);
  }
}

/// Has a Loop or a Scan carry a count of its iterations, after the other values that it carries. Gives the total.
std::string count_iterations(model::Graph& graph, size_t index, int carried) {
  onnx::NodeProto& node = graph.edit(index);
  onnx::GraphProto& body = *model::subgraphs_of(node).front();
  const bool is_loop = node.op_type() == "Loop";
  const std::string stem = model::label_of(node) + "_iterations";
  const std::string before = graph.tensor_names.fresh(stem + "_before");
  const std::string one = graph.tensor_names.fresh(stem + "_step");
  const std::string after = graph.tensor_names.fresh(stem + "_after");
  *body.add_node() = model::make_constant(one, model::integer_array({1}, {1}));
  *body.add_node() = model::make_node("Add", {before, one}, {after});
  for (const auto& [value, name] : {std::pair(body.add_input(), before), std::pair(body.add_output(), after)}) {
    value->set_name(name);
    *value->mutable_type() = model::tensor_type(Proto::INT64, {1});
  }
  keep_label(graph, node);
  node.add_input(graph.add_constant(index, model::integer_array({1}, {0})));
  node.add_output(graph.tensor_names.fresh(stem));
  const int input = carried + (is_loop ? model::kFirstCarried : 0);
  move_last_to(*node.mutable_input(), input);
  move_last_to(*body.mutable_input(), input);
  move_last_to(*body.mutable_output(), carried + (is_loop ? 1 : 0));  // A Loop's first is the condition.
  move_last_to(*node.mutable_output(), carried);
  return node.output(carried);
}

void trim_scan_outputs(model::Graph& graph, size_t index) {
  onnx::NodeProto& node = graph.edit(index);
  const int carried = node.input_size() - model::kFirstCarried;
  const std::string count = count_iterations(graph, index, carried);
  const std::string zero = graph.add_constant(index, model::integer_array({1}, {0}));
  for (int output = carried + 1; output < node.output_size(); ++output) {
    if (model::has_output(node, output)) {
      const std::string name = divert_output(graph, node, output, "_padded");
      graph.add(index, model::make_node("Slice", {node.output(output), zero, count, zero}, {name}));
    }
  }
  model::add_metadata(node, target::kTrimmedKey, count);
}

/// Whether a Loop's body has an input and an output for each of the node's.
bool fits_body(const onnx::NodeProto& loop) {
  const onnx::GraphProto& body = *model::subgraphs_of(loop).front();
  return body.input_size() == loop.input_size() && body.output_size() > loop.output_size();
}

const char* respell_loop(model::Graph& graph, const model::Site& site, size_t index) {
  onnx::NodeProto& node = graph.edit(index);
  if (node.op_type() == "Scan") {
    if (node.input_size() != model::int_attribute(node, "num_scan_inputs", 0)) {
      return nullptr;
    }
    count_iterations(graph, index, 0);
    return "to carry a count as its state";
  }
  if (target::reads_absent_condition(site) && fits_body(node) && !target::lacks_length_of_scan_outputs(site)) {
    node.set_input(1, graph.add_constant(index, model::integer_array({}, {1}, Proto::BOOL)));
    return "to start with a true condition";
  }
  if (target::pads_scan_outputs(site) && fits_body(node) && site.opset >= 10) {  // Slice's ends became an input.
    trim_scan_outputs(graph, index);
    return "to cut its scan outputs to the iterations that ran";
  }
  return nullptr;
}

/// Whether a Pow's exponent is a constant integer that its base's type holds exactly.
bool has_small_integer_exponent(const model::Site& site) {
  constexpr double kLargestExact = 256;  // In bfloat16
  return model::is_float(site.input(0).type.element()) &&
         target::conditions::is_integer(site.input(1).type.element()) && site.constant(1) &&
         target::conditions::largest_constant(site, 1) <= kLargestExact;
}

bool lacks_type_of_input(const model::Site& site) {
  static const std::set<model::Element> lacked = {Proto::UINT8, Proto::INT16, Proto::UINT16, Proto::UINT32,
                                                  Proto::UINT64};
  return lacked.contains(site.input(0).type.element());
}

}  // namespace

const char* respell(model::Graph& graph, const model::Scope& scope, size_t index, const Diagnosis& diagnosis) {
  const model::Site& site = scope.site(index);
  const std::string& op = site.node->op_type();
  onnx::NodeProto& node = graph.edit(index);
  if (!model::is_standard(node.domain())) {
    return nullptr;
  }
  // Loops and shapes have no plugin to fall back on, even if they were chosen.
  if ((op == "Loop" || op == "Scan") && !model::subgraphs_of(node).empty()) {
    return respell_loop(graph, site, index);
  }
  if (model::reads_only_shape(node) && lacks_type_of_input(site) &&
      (!diagnosis.is_selected || scope.makes_shape(index))) {
    node.set_input(0, graph.add_cast(index, node.input(0), Proto::FLOAT));
    return "to measure a float32 copy";
  }
  if (diagnosis.is_selected) {
    return nullptr;
  }
  if (op == "Pow" && has_small_integer_exponent(site)) {
    graph.may_drop(node.input(1));
    node.set_input(1, graph.add_constant(index, site.constant(1)->converted(site.input(0).type.element())));
    return "to take its exponent in its base's type";
  }
  if (const model::Type& weights = site.input(1).type;
      op == "Conv" && target::lacks_kernel_shape(site) && weights.rank() > 2 && !weights.has_dynamic_extent()) {
    const model::Extents extents = weights.extents();
    *node.add_attribute() = onnx::MakeAttribute("kernel_shape", std::vector(extents.begin() + 2, extents.end()));
    return "with its kernel_shape";
  }
  if (diagnosis.problem->verdict != target::Verdict::kWrong) {
    return nullptr;
  }
  if (op == "Trilu" && model::find_attribute(node, "upper") == nullptr) {
    *node.add_attribute() = onnx::MakeAttribute("upper", int64_t{1});
    return "with upper=1, its default";
  }
  if (op == "GlobalLpPool" && target::sums_signed_powers(site)) {
    node.set_input(0, graph.add(index, "Abs", {node.input(0)}));
    return "to pool absolute values";
  }
  if ((op == "GRU" || op == "LSTM" || op == "RNN") && model::int_attribute(node, "layout", 0) != 0) {
    put_time_first(graph, index);
    return "to layout 0, between transposes";
  }
  if (op.ends_with("Pool") && target::may_keep_padded_window(site) && target::rounds_down_anyway(site)) {
    erase_attribute(node, "ceil_mode");
    return "without ceil_mode, which adds no window here";
  }
  if (kElementFunctions.contains(op) && target::reduces_no_axis(site)) {
    apply_to_each_element(graph, index);
    return "to its function of each element";
  }
  return nullptr;
}

}  // namespace plugsmith::plan
