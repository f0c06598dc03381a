#include "plan/legacy.h"

#include <onnx/defs/attr_proto_util.h>

#include "base/text.h"
#include "model/definitions.h"
#include "model/loops.h"
#include "model/weights.h"
#include "plan/legacy_integers.h"
#include "plan/neighbours.h"
#include "target/conditions.h"

namespace plugsmith::plan {
namespace {

using model::Graph;
using model::Site;
using target::Verdict;
using target::conditions::is_integer;

constexpr target::Release kFirstWithV3 = {10, 0};

std::string add_integers(Graph& graph, size_t index, const std::vector<int64_t>& values) {
  return graph.add_constant(index, model::integer_array({std::ssize(values)}, values));
}

bool has_shape_range(const Site& site) {
  return model::int_attribute(*site.node, "start", 0) != 0 || model::find_attribute(*site.node, "end") != nullptr;
}

/// Slice clamps its bounds as Shape does.
void slice_whole_shape(Graph& graph, size_t index, const Site& site) {
  const onnx::NodeProto& node = *site.node;
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t value = model::int_attribute(node, name, fallback);
    return add_integers(graph, index, {std::clamp<int64_t>(value, -kMaxRank, kMaxRank)});
  };
  const std::string whole = graph.add(index, "Shape", {node.input(0)});
  const std::string start = bound("start", 0);
  graph.add(index, model::make_node("Slice", {whole, start, bound("end", kMaxRank)}, {node.output(0)}));
  graph.remove(index);
}

bool lists_integers(const Site& site) {
  return site.node->attribute_size() > 0 && site.node->attribute(0).name().starts_with("value_int");
}

void store_as_tensor(Graph& graph, size_t index, const Site& site) {
  const onnx::NodeProto constant = model::make_constant("", model::values_of_constant(*site.node).value());
  *graph.edit(index).mutable_attribute() = constant.attribute();
}

bool gives_booleans_out(const Site& site) {
  return !site.in_subgraph() && site.scope->is_output(site.node->output(0)) &&
         site.output(0).type.element() == onnx::TensorProto::BOOL;
}

void give_copy(Graph& graph, size_t index, const Site& site) {
  graph.add(index, model::make_node("Identity", {graph.divert_output(index, 0, "_stored")}, {site.node->output(0)}));
}

/// Along the node's `axis`. -1 if it is not known.
int64_t extent_on_axis(const Site& site, const model::Scope::Tensor& tensor) {
  const model::Extents extents = tensor.type.extents();
  const int64_t axis = model::int_attribute(*site.node, "axis", 0);
  const int64_t position = axis < 0 ? axis + std::ssize(extents) : axis;
  return position >= 0 && position < std::ssize(extents) ? extents[position] : -1;
}

int64_t split_extent(const Site& site) { return extent_on_axis(site, site.input(0)); }

bool may_split_unevenly(const Site& site) {
  return model::find_attribute(*site.node, "num_outputs") != nullptr &&
         (split_extent(site) < 0 || split_extent(site) % site.node->output_size() != 0);
}

/// All parts but the last have the rounded-up share.
void spell_out_sizes(Graph& graph, size_t index, const Site& site) {
  const int64_t count = site.node->output_size();
  const auto integers = [&](const std::vector<int64_t>& values) { return add_integers(graph, index, values); };
  std::string sizes;
  if (const int64_t extent = split_extent(site); extent >= 0) {
    std::vector<int64_t> parts(count, (extent + count - 1) / count);
    parts.back() = extent - parts[0] * (count - 1);
    sizes = integers(parts);
  } else {
    const std::string shape = graph.add(index, "Shape", {site.node->input(0)});
    const std::string length =
        graph.add(index, "Gather", {shape, integers({model::int_attribute(*site.node, "axis", 0)})});
    const std::string padded = graph.add(index, "Add", {length, integers({count - 1})});
    const std::string share = graph.add(index, "Div", {padded, integers({count})});
    std::vector<std::string> parts(count, share);
    parts.back() = graph.add(index, "Sub", {length, graph.add(index, "Mul", {share, integers({count - 1})})});
    sizes = graph.add(index, "Concat", parts, {onnx::MakeAttribute("axis", int64_t{0})});
  }
  onnx::NodeProto& node = graph.edit(index);
  *node.mutable_attribute() =
      model::make_node("", {}, {}, {onnx::MakeAttribute("axis", model::int_attribute(node, "axis", 0))}).attribute();
  node.mutable_input()->DeleteSubrange(1, node.input_size() - 1);
  node.add_input(sizes);
}

bool has_empty_axes(const Site& site) {
  if (model::has_input(*site.node, 1)) {
    return site.input(1).type.extents() == model::Extents{0};
  }
  return model::int_attribute(*site.node, "noop_with_empty_axes", 0) != 0;
}

/// It then reduces all axes, which is right if those were the ones.
bool loses_axes(const Site& site) {
  const model::Extents count = site.input(1).type.extents();
  return model::has_input(*site.node, 1) && (count.size() != 1 || site.input(0).type.rank() != count[0]);
}

bool is_mean_of_reals(const Site& site) {
  return loses_axes(site) && model::is_float(site.input(0).type.element()) && site.constant(1);
}

/// ReduceSum has had its axes as an input since opset 13.
void divide_sum(Graph& graph, size_t index, const Site& site) {
  model::Writer writer = graph.writer(index);
  const model::Value x = writer.tensor(site.node->input(0), site.input(0).type.element());
  const std::vector<int64_t> axes = site.constant(1).value().integers();
  model::Value count = writer.integer(1);
  for (const int64_t axis : axes) {
    count = count * length_of(x, axis);
  }
  const model::Value sum = reduce("ReduceSum", cast(x, onnx::TensorProto::FLOAT), axes,
                                  model::int_attribute(*site.node, "keepdims", 1) != 0);
  writer.give(cast(sum / cast(count, sum.element), x.element), site.node->output(0));
  graph.may_drop(site.node->input(1));
  graph.add(index, writer);
  graph.remove(index);
}

bool reads_plain_int8(const Site& site) {
  return site.node->op_type() != "DequantizeLinear" &&
         std::ranges::any_of(site.node->input(), [&](const std::string& name) {
           const model::Scope::Tensor& tensor = site.scope->find(name);
           return tensor.is_model_input && tensor.type.element() == onnx::TensorProto::INT8;
         });
}

bool infers_extent_of_empty_tensor(const Site& site) {
  const std::optional<model::Array> shape = site.constant(1);
  const model::Type& output = site.output(0).type;
  return shape && std::ranges::count(shape->integers(), -1) > 0 &&
         std::ranges::count(site.input(0).type.extents(), 0) > 0 && output.rank() && !output.has_dynamic_extent();
}

/// Extents that were to be copied stay so.
void spell_out_extent(Graph& graph, size_t index, const Site& site) {
  std::vector<int64_t> shape = site.constant(1).value().integers();
  const auto unknown = std::ranges::find(shape, -1);
  *unknown = site.output(0).type.extents().at(unknown - shape.begin());
  graph.may_drop(site.node->input(1));
  graph.edit(index).set_input(1, add_integers(graph, index, shape));
}

bool passes_model_input_on(const Site& site) {
  return site.node->output_size() > 1 && (site.input(0).is_model_input || site.input(0).is_constant);
}

void read_copy(Graph& graph, size_t index, const Site& site) {
  graph.edit(index).set_input(0, graph.add(index, "Identity", {site.node->input(0)}));
}

/// Rounding to float32 keeps every sign.
void take_sign_of_reals(Graph& graph, size_t index, const Site& site) {
  model::Writer writer = graph.writer(index);
  const model::Value x = writer.tensor(site.node->input(0), site.input(0).type.element());
  writer.give(cast(unary("Sign", cast(x, onnx::TensorProto::FLOAT)), x.element), site.node->output(0));
  graph.add(index, writer);
  graph.remove(index);
}

bool reads_integers(const Site& site) { return is_integer(site.input(0).type.element()); }

/// Whether the tensor's values come from no loop, and from no input of another type than those.
bool has_plain_origin(const model::Scope& scope, const std::string& name) {
  std::set<std::string> seen = {""};
  for (std::vector<std::string> pending = {name}; !pending.empty();) {
    const std::string source = std::move(pending.back());
    pending.pop_back();
    const model::Scope::Tensor& tensor = scope.find(source);
    if (tensor.is_static || !seen.insert(source).second) {
      continue;
    }
    if (tensor.producer == nullptr) {
      if (!tensor.is_model_input || !is_integer(tensor.type.element())) {
        return false;
      }
    } else if (model::is_standard(*tensor.producer, "Loop") || model::is_standard(*tensor.producer, "Scan")) {
      return false;
    } else if (!model::reads_only_shape(*tensor.producer) && !model::is_data_dependent(*tensor.producer)) {
      pending.insert(pending.end(), tensor.producer->input().begin(), tensor.producer->input().end());
    }
  }
  return true;
}

bool is_sized_by_data(const Site& site) {
  for (int input = 0; input < site.node->input_size(); ++input) {
    if (model::is_shape_operand(*site.node, input) && !has_plain_origin(*site.scope, site.node->input(input))) {
      return true;
    }
  }
  return false;
}

/// Such as images of a dynamic size. Myelin then misses a shape tensor, though it takes a dynamic batch.
bool carries_dynamic_planes(const Site& loop) {
  for (int input = model::kFirstCarried; input < loop.node->input_size(); ++input) {
    const model::Extents extents = loop.input(input).type.extents();
    if (extents.size() >= 4 && std::count(extents.begin() + 2, extents.end(), -1) > 0) {
      return true;
    }
  }
  return false;
}

/// As torchvision's detectors find the size of a batch. Other arithmetic on real sizes does no harm.
bool reduces_real_sizes(const Site& site) {
  const model::Extents extents = site.input(0).type.extents();
  const bool is_short_vector = extents.size() == 1 && extents[0] > 0 && extents[0] <= kMaxRank;
  const auto is_dynamic = [](const onnx::ValueInfoProto& input) {
    return model::Type(&input.type()).has_dynamic_extent();
  };
  return is_short_vector && model::is_float(site.input(0).type.element()) &&
         std::ranges::any_of(target::conditions::main_graph(site).input(), is_dynamic) &&
         site.scope->makes_shape(site.scope->producer(site.node->output(0)).value()) &&
         site.opset >= model::Writer::kOldestOpset;
}

void compare_in_turn(Graph& graph, size_t index, const Site& site) {
  model::Writer writer = graph.writer(index);
  const model::Value x = writer.tensor(site.node->input(0), site.input(0).type.element());
  const bool keeps_axis = model::int_attribute(*site.node, "keepdims", 1) != 0;
  const auto element = [&](int64_t at) { return gather(x, keeps_axis ? writer.integers({at}) : writer.integer(at)); };
  model::Value extreme = element(0);
  for (int64_t at = 1; at < site.input(0).type.extents()[0]; ++at) {
    extreme = site.node->op_type() == "ReduceMax" ? maximum(extreme, element(at)) : minimum(extreme, element(at));
  }
  writer.give(extreme, site.node->output(0));
  if (model::has_input(*site.node, 1)) {
    graph.may_drop(site.node->input(1));
  }
  graph.add(index, writer);
  graph.remove(index);
}

/// rewrite_quantization computes such a pair on reals.
bool quantizes_vector(const Site& site) {
  const model::Scope::Tensor& integers = site.input(0);
  return integers.producer != nullptr && model::is_standard(*integers.producer, "QuantizeLinear") &&
         !integers.is_static && integers.type.rank().value_or(2) < 2;
}

/// As torchvision's detectors rank the scores of each level, and then gather from those of all. Myelin may write only
/// the part that one slice takes, and leave stale memory for the other readers.
bool is_sliced_and_read_whole(const Site& concat) {
  if (concat.node->input_size() < 2 || concat.output(0).is_static || concat.in_loop() ||
      extent_on_axis(concat, concat.output(0)) >= 0) {
    return false;
  }
  bool is_sliced = false;
  bool is_read_whole = false;
  for (const onnx::NodeProto* reader : readers_behind(*concat.scope, concat.node->output(0), model::is_reshaping)) {
    const bool slices = model::is_standard(*reader, "Slice Split");
    is_sliced |= slices;
    is_read_whole |= !slices && !model::reads_only_shape(*reader);
  }
  return is_sliced && is_read_whole;
}

struct LegacyRule {
  std::string_view op_types;  ///< "*" for all
  Verdict verdict;
  std::string_view reason;  ///< Follows "TensorRT "
  bool (*holds)(const Site&);
  void (*rewrite)(Graph&, size_t, const Site&) = nullptr;  ///< Without one, the node needs a plugin.
  const char* how = nullptr;

  std::string whole_reason() const { return fmt::format("TensorRT {} before {}", reason, kFirstWithV3.text()); }
};

// clang-format off
const LegacyRule kLegacyRules[] = {
    {"*", Verdict::kRefused, "has plain int8 only by calibration", reads_plain_int8},
    {"*", Verdict::kRefused, "takes no size from a loop's values, or from an input that is not int32 or int64,", is_sized_by_data},
    {"Concat", Verdict::kWrong, "may leave parts of a dynamic Concat unwritten if a slice reads it too", is_sliced_and_read_whole},
    {"Constant", Verdict::kWrong, "reads value_int and value_ints as reals", lists_integers, store_as_tensor, "to a tensor"},
    {"Constant", Verdict::kRefused, "has no boolean constant as an output", gives_booleans_out, give_copy, "to give a copy"},
    {"DequantizeLinear", Verdict::kRefused, "has no elementwise layers for int8 vectors", quantizes_vector},
    {"Dropout", Verdict::kRefused, "renames the input of a Dropout with a mask", passes_model_input_on, read_copy, "to read a copy"},
    {"Loop", Verdict::kRefused, "builds no loop that carries images of a dynamic size", carries_dynamic_planes},
    {"Pad", Verdict::kRefused, "takes no axes for Pad", [](const Site& s) { return model::has_input(*s.node, 3); }},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
     Verdict::kWrong, "misreads empty axes and noop_with_empty_axes", has_empty_axes},
    {"ReduceMean", Verdict::kWrong, "ignores the axes input of opset 18", is_mean_of_reals, divide_sum, "to ReduceSum and Div"},
    {"ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
     Verdict::kWrong, "ignores the axes input of opset 18", loses_axes},
    {"ReduceMax ReduceMin", Verdict::kRefused, "fuses no layers whose sizes come from a reduction of reals", reduces_real_sizes,
     compare_in_turn, "to compare the elements in turn"},
    {"Reshape", Verdict::kRefused, "cannot infer an extent of an empty tensor", infers_extent_of_empty_tensor, spell_out_extent,
     "with all its extents"},
    {"Resize", Verdict::kWrong, "ignores Resize's axes", [](const Site& s) { return model::find_attribute(*s.node, "axes") != nullptr; }},
    {"Shape", Verdict::kWrong, "ignores Shape's start and end", has_shape_range, slice_whole_shape, "to a slice of the whole shape"},
    {"Sign", Verdict::kRefused, "has no Sign of integers", reads_integers, take_sign_of_reals, "to compute in float32, between casts"},
    {"Split", Verdict::kWrong, "rounds the size of num_outputs' parts down", may_split_unevenly, spell_out_sizes, "with its sizes"},
};
// clang-format on

const LegacyRule* find_rule(const Site& site) {
  static const auto index = [] {
    std::multimap<std::string, const LegacyRule*> by_name;
    for (const LegacyRule& rule : kLegacyRules) {
      for (const std::string& name : split(rule.op_types, ' ')) {
        by_name.emplace(name, &rule);
      }
    }
    return by_name;
  }();
  for (const std::string& name : {std::string("*"), site.node->op_type()}) {
    for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) {
      if (model::is_standard(site.node->domain()) && entry->second->holds(site)) {
        return entry->second;
      }
    }
  }
  return nullptr;
}

}  // namespace

bool can_size_tensor(const model::Scope& scope, const std::string& name, const target::Target& target) {
  return !target.is_legacy() || has_plain_origin(scope, name);
}

void add_legacy_problems(const Graph& graph, const target::Target& target, Diagnoses& diagnoses) {
  if (!target.is_legacy()) {
    return;
  }
  for (size_t index = 0; index < graph.sites().size(); ++index) {
    if (const LegacyRule* rule = find_rule(graph.sites()[index])) {
      add_problem(diagnoses, index, graph.sites()[index], {rule->verdict, rule->whole_reason(), kFirstWithV3});
    }
  }
  for (const size_t index : sites_beyond_int32(graph)) {
    add_problem(
        diagnoses, index, graph.sites()[index],
        {Verdict::kWrong, "TensorRT computes int64 as int32 before 10.0, and these values need more", kFirstWithV3});
  }
}

const char* rewrite_legacy(Graph& graph, size_t index, const Diagnosis& diagnosis) {
  const LegacyRule* rule = find_rule(graph.sites()[index]);
  if (rule == nullptr || rule->rewrite == nullptr || !diagnosis.problem ||
      diagnosis.problem->reason != rule->whole_reason()) {
    return nullptr;
  }
  rule->rewrite(graph, index, graph.sites()[index]);
  return rule->how;
}

/// TensorRT 8.6's builder fails an assertion on a lone Cast from a plugin to a boolean or uint8 output.
std::vector<model::Element> casts_back_to(model::Element element, const target::Target& target) {
  using Proto = onnx::TensorProto;
  if (target.is_legacy() && element == Proto::UINT8) {
    return {Proto::INT32, Proto::FLOAT, element};
  }
  if (target.is_legacy() && element == Proto::BOOL) {
    return {Proto::FLOAT, element};
  }
  return {element};
}

std::string add_as_extents(Graph& graph, size_t site, const std::string& sizes) {
  const std::string shape =
      graph.add(site, "Concat", {add_integers(graph, site, {0}), sizes}, {onnx::MakeAttribute("axis", int64_t{0})});
  const onnx::TensorProto zero = model::tensor_of(model::Array::zeros(onnx::TensorProto::INT32, {1}));
  return graph.add(site, "ConstantOfShape", {shape}, {onnx::MakeAttribute("value", zero)});
}

}  // namespace plugsmith::plan
