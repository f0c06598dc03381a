// Has a node compute in a wider type, between casts, if TensorRT lacks it in its own.
#include "model/definitions.h"
#include "plan/neighbours.h"
#include "plan/precision/hazards.h"
#include "plan/rewrites/round.h"
#include "target/verdict.h"

namespace plugsmith::plan {
namespace {

/// Whether the node gives the same on integers of any width that holds them, so that nothing wraps.
bool keeps_values(const onnx::NodeProto& node) {
  return only_moves(node) ||
         model::is_standard(node,
                            "ArgMax ArgMin Clip Concat Equal Greater GreaterOrEqual Less LessOrEqual Max Min Pad "
                            "Relu ScatterND TopK Where");
}

/// The type to try in place of `element`, or that itself.
model::Element wider(const onnx::NodeProto& node, model::Element element) {
  if (element == Proto::FLOAT16 || element == Proto::BFLOAT16) {
    return model::is_one_of(node, "BitCast Cast CastLike DequantizeLinear QuantizeLinear") || model::is_random(node)
               ? element
               : Proto::FLOAT;
  }
  const bool is_small =
      element == Proto::UINT8 || element == Proto::INT8 || (element == Proto::BOOL && node.op_type() != "Where");
  const bool reduces = node.op_type() == "ScatterND" && !node.attribute().empty();
  return is_small && keeps_values(node) && !reduces ? Proto::FLOAT : element;
}

bool is_given(const model::Scope& scope, const std::string& name) {
  return std::ranges::count(scope.graph->input(), name, &onnx::ValueInfoProto::name) > 0 ||
         scope.find(name).is_constant;
}

/// Widens nodes in their order. Between two of them, a tensor stays wide.
class Widener {
 public:
  explicit Widener(Round& round) : round_(round), graph_(round.graph) {}

  /// `inputs` are the positions to widen. The outputs of their types follow.
  void widen(size_t index, const std::vector<int>& inputs, bool widens_outputs) {
    const model::Site& site = round_.site(index);
    onnx::NodeProto& node = graph_.edit(index);
    std::set<model::Element> elements;
    Writer writer = graph_.writer(index);
    for (const int input : inputs) {
      elements.insert(site.input(input).type.element());
      graph_.may_drop(node.input(input));
      node.set_input(input, wide_copy(writer, index, input));
    }
    graph_.add(index, writer);
    for (int output = 0; widens_outputs && output < node.output_size(); ++output) {
      if (const model::Element element = site.output(output).type.element(); follows_inputs(site, output, elements)) {
        const std::string& name = site.node->output(output);
        wide_[name] = graph_.divert_output(index, output, "_as_float32");
        graph_.add(index, model::make_cast(wide_[name], name, element));
        graph_.may_drop(name);
      }
    }
  }

  static bool follows_inputs(const model::Site& site, int output, const std::set<model::Element>& elements) {
    const bool compares = model::is_one_of(*site.node, "Equal Greater GreaterOrEqual Less LessOrEqual");
    return elements.contains(site.output(output).type.element()) && !compares;
  }

  /// A Cast from or to uint8 passes its values as float32. Integers wrap, and reals outside the range have no defined
  /// result.
  void widen_cast(size_t index) {
    const model::Site& site = round_.site(index);
    Writer writer = graph_.writer(index);
    Value values = input_of(writer, site, 0);
    if (values.element == Proto::UINT8) {
      values = writer.tensor(wide_copy(writer, index, 0), Proto::FLOAT);
    } else if (model::is_float(values.element)) {
      values = unary("Floor", maximum(cast(values, Proto::FLOAT), writer.scalar(0, Proto::FLOAT)));
    } else if (values.element != Proto::BOOL) {
      const Value integers = model::size_of(values.element) < 4 ? cast(values, Proto::INT32) : values;
      values = writer.op("Mod", {integers, integers.like(256)});
    }
    const Value wide = cast(values, Proto::FLOAT);
    const model::Element element = site.output(0).type.element();
    if (element == Proto::UINT8) {
      wide_[site.node->output(0)] = wide.name;
    }
    round_.replace(index, writer, {writer.op("Cast", {wide}, {attribute("to", element)})},
                   "to keep its values in float32");
  }

  /// TensorRT has uint8 only at the ends of a network, so a Cast must not read one that a Cast has made.
  void bypass_narrow_tensors() {
    for (size_t index = 0; index < graph_.size(); ++index) {
      const onnx::NodeProto& node = *round_.site(index).node;
      if ((model::is_standard(node, "Cast") || model::reads_only_shape(node)) && wide_.contains(node.input(0)) &&
          round_.site(index).output(0).type.element() != Proto::UINT8 &&
          (!model::is_float(round_.site(index).input(0).type.element()) || model::reads_only_shape(node))) {
        graph_.edit(index).set_input(0, wide_.at(node.input(0)));
      }
    }
  }

 private:
  std::string wide_copy(Writer& writer, size_t index, int input) {
    const model::Site& site = round_.site(index);
    const std::string& name = site.node->input(input);
    if (const auto found = wide_.find(name); found != wide_.end()) {
      return found->second;
    }
    if (site.input(input).is_constant && round_.constants.of_input(index, input)) {
      return writer.constant(round_.constants.of_input(index, input)->converted(Proto::FLOAT)).name;
    }
    size_t neighbour = index;  // The Cast stands beside the tensor, since no uint8 may enter a subgraph.
    for (const model::Scope* scope = site.scope;
         scope->outer != nullptr && !scope->producer(name) && !is_given(*scope, name); scope = scope->outer) {
      neighbour = scope->owner;
    }
    const std::string wide = graph_.tensor_names.fresh(name + "_as_float32");
    graph_.add(neighbour, model::make_cast(name, wide, Proto::FLOAT), {index});
    return wide_[name] = wide;
  }

  Round& round_;
  model::Graph& graph_;
  std::map<std::string, std::string> wide_;
};

/// Nothing unless the target takes the node with those inputs widened, for all that the tables know.
std::vector<int> inputs_to_widen(Round& round, const model::Site& site) {
  Trial trial(site);
  const bool had_objection = !trial.objection(round.target()).empty() || round.planning.blames.find(site) != nullptr;
  std::vector<int> inputs;
  std::set<model::Element> elements;
  for (int input = 0; input < site.node->input_size(); ++input) {
    if (const model::Element element = site.input(input).type.element(); wider(*site.node, element) != element) {
      inputs.push_back(input);
      elements.insert(element);
      trial.retype(site.node->input(input), Proto::FLOAT);
    }
  }
  for (int output = 0; output < site.node->output_size(); ++output) {
    if (Widener::follows_inputs(site, output, elements)) {
      trial.retype(site.node->output(output), Proto::FLOAT);
    }
  }
  const bool lacks_cast =
      round.target().is_legacy() && (elements.contains(Proto::INT8) || elements.contains(Proto::BFLOAT16));
  return had_objection && !lacks_cast && trial.objection(round.target()).empty() ? inputs : std::vector<int>();
}

void report_float32(Planning& planning, const model::Site& site, const target::Problem& problem) {
  Diagnosis& diagnosis = planning.diagnoses.emplace_back(diagnosis_of(site));
  diagnosis.problem = problem;
  diagnosis.remedy = Remedy::kRewrite;
  diagnosis.caveat = "to compute in float32";
}

bool only_reshapes(const onnx::NodeProto& node) {
  return model::is_reshaping(node) || model::is_standard(node, "Transpose");
}

/// Whether the tensor is the result of a product that may run in float16: with its bias, or reshaped, or after other
/// arithmetic if it is a product of weights.
bool is_rounded_product(const model::Scope& scope, const std::string& tensor, const Hazards& hazards) {
  constexpr int kFarthest = 8;
  const auto is_rounded = [&](const model::Site& site) {
    return is_product(*site.node) && !hazards.contains(scope.producer(site.node->output(0)).value());
  };
  const auto passes = [](const model::Site& site) {
    return only_reshapes(*site.node) || (site.output(0).is_static && is_pointwise(*site.node)) || adds_bias(site);
  };
  return comes_from(scope, tensor, is_rounded, passes, kFarthest);
}

}  // namespace

void widen_types(Round& round) {
  Widener widener(round);
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    const bool is_suppression =
        model::is_standard(*site.node, "NonMaxSuppression");  // Its plugin has no bfloat16 either.
    const Diagnosis* diagnosis = is_suppression ? round.obstacle(index) : round.open(index);
    if (diagnosis == nullptr || diagnosis->remedy != Remedy::kNone || !model::is_standard(site.node->domain()) ||
        !model::subgraphs_of(*site.node).empty()) {
      continue;
    }
    const bool is_own_cast = model::is_standard(*site.node, "Cast") && round.graph.is_added(site.id) &&
                             site.input(0).type.element() == Proto::FLOAT;
    const bool has_bytes =
        site.output(0).type.element() == Proto::UINT8 || site.input(0).type.element() == Proto::UINT8;
    if (model::is_standard(*site.node, "Cast") && has_bytes && !is_own_cast && round.can_write() &&
        model::size_of(site.input(0).type.element()) > 0 && model::size_of(site.output(0).type.element()) > 0) {
      widener.widen_cast(index);
    } else if (const std::vector<int> inputs = inputs_to_widen(round, site); !inputs.empty()) {
      widener.widen(index, inputs, true);
      round.cure(index, "to compute in float32, between casts");
    }
  }
  widener.bypass_narrow_tensors();
}

void keep_in_float32(Planning& planning, const std::vector<size_t>& sites) {
  const Diagnoses none;
  Round round(planning, none);
  Widener widener(round);
  for (const size_t index : sites) {
    const model::Site& site = round.site(index);
    std::vector<int> inputs;
    for (int input = 0; input < site.node->input_size(); ++input) {
      if (const model::Element element = site.input(input).type.element();
          model::is_float(element) && wider(*site.node, element) != element) {
        inputs.push_back(input);
      }
    }
    widener.widen(index, inputs, true);
    if (round.target().is_legacy()) {
      model::add_metadata(round.graph.edit(index), target::kFloat32Key, "1");
    }
    round.cure(index, "");
  }
  widener.bypass_narrow_tensors();
  round.finish();
}

bool keep_blamed_in_float32(Planning& planning) {
  std::map<std::pair<std::string, std::string>, const Blame*> by_name;
  for (const Blame& blame : planning.options.blames) {
    if (blame.cure == Cure::kFloat32) {
      by_name[{blame.node, blame.op_type}] = &blame;
    }
  }
  std::vector<size_t> sites;
  for (size_t index = 0; !by_name.empty() && index < planning.graph.size(); ++index) {
    const model::Site& site = planning.graph.sites()[index];
    if (const auto found = by_name.find({model::label_of(*site.node), site.node->op_type()}); found != by_name.end()) {
      report_float32(planning, site, found->second->problem());
      sites.push_back(index);
    }
  }
  if (!sites.empty()) {
    keep_in_float32(planning, sites);
  }
  return !sites.empty();
}

bool constrain_precision(Planning& planning, const Diagnoses& diagnoses) {
  model::Graph& graph = planning.graph;
  const auto reads_float16 = [](const model::Site& site) {
    return std::ranges::count(site.input_types(), Proto::FLOAT16, &model::Type::element) > 0;
  };
  if (!planning.options.target.is_legacy() ||
      !(planning.options.builder_lowers || std::ranges::any_of(graph.sites(), reads_float16))) {
    return false;
  }
  std::vector<size_t> sites;
  const Hazards hazards = hazards_of_weak_typing(graph, planning.operators);
  for (const auto& [index, hazard] : hazards) {
    const model::Site& site = graph.sites()[index];
    if (only_reshapes(*site.node) && is_rounded_product(*site.scope, site.node->input(0), hazards)) {
      continue;  // Release 8.6 may fuse the two, and then finds no implementation for a float32 result.
    }
    const auto known = diagnoses.find(index);
    if ((known != diagnoses.end() && known->second.remedy != Remedy::kNative) ||
        graph.node(index).domain() == model::kPluginDomain || target::is_held_to_float32(graph.node(index))) {
      continue;
    }
    report_float32(planning, site, {target::Verdict::kWrong, "TensorRT 8 may use float16 for " + hazard, {10, 0}});
    sites.push_back(index);
  }
  for (const size_t index : sites) {
    model::add_metadata(graph.edit(index), target::kFloat32Key, "1");
  }
  if (!sites.empty()) {
    graph.commit();
  }
  return !sites.empty();
}

void widen_hazards(Planning& planning) {
  const Diagnoses none;
  Round round(planning, none);
  Widener widener(round);
  for (const auto& [index, hazard] : hazards_in_16_bits(round.graph, planning.operators)) {
    const model::Site& site = round.site(index);
    const std::vector<int> coordinates = coordinate_inputs(site, planning.operators);
    const bool gets_plugin =
        !coordinates.empty() && (planning.options.optimizes(*site.node) || planning.options.selection.has(*site.node) ||
                                 !Trial(site).objection(round.target()).empty());
    std::vector<int> inputs;
    for (int input = 0; input < site.node->input_size(); ++input) {
      const model::Element element = site.input(input).type.element();
      if ((element == Proto::FLOAT16 || element == Proto::BFLOAT16) &&
          (!gets_plugin || std::ranges::count(coordinates, input) > 0)) {
        inputs.push_back(input);
      }
    }
    widener.widen(index, inputs, !gets_plugin);
    round.cure(index, "");
    if (coordinates.empty() && !keeps_values(*site.node)) {
      report_float32(planning, site,
                     {target::Verdict::kWrong, "it computes " + hazard + "; ONNX Runtime hides that by using float32",
                      target::kNever});
    }
  }
  widener.bypass_narrow_tensors();
  if (round.has_changed()) {
    round.finish();
  }
}

}  // namespace plugsmith::plan
