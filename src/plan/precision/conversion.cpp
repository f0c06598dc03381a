#include "plan/precision/conversion.h"

#include <onnx/defs/schema.h>

#include "model/definitions.h"
#include "model/weights.h"
#include "plan/precision/hazards.h"
#include "plan/precision/masks.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

// Other inputs will give other values, so the range of float16 is not used to its ends.
constexpr double kLargestSafe = 65504.0 / 2;
constexpr double kSmallestSafe = 0x1p-12;
constexpr double kLargestExactInteger = 2048;

bool is_float32(const model::Scope::Tensor& tensor) { return tensor.type.element() == Proto::FLOAT; }

double largest_finite(const model::Array& values) {
  double largest = 0;
  for (int64_t index = 0, count = values.size(); index < count; ++index) {
    const double magnitude = std::abs(values.get(index));
    largest = std::isfinite(magnitude) ? std::max(largest, magnitude) : largest;
  }
  return largest;
}

/// The inputs and outputs of one node that become 16-bit.
struct Narrowing {
  std::vector<int> inputs;
  std::vector<int> outputs;
};

class Converter {
 public:
  explicit Converter(Planning& planning)
      : round_(planning, none_),
        graph_(planning.graph),
        to_(planning.options.precision),
        hazards_(hazards_of_conversion(graph_, planning.operators, to_)) {}

  Conversion convert() && {
    if (to_ == Proto::FLOAT16) {
      add_range_hazards();
    }
    for (const model::Scope& scope : graph_.scopes()) {
      add_state_hazards(scope);
    }
    for (size_t index = 0; index < graph_.size(); ++index) {
      const model::Site& site = round_.site(index);
      const auto has_float32 = [&](const auto& names) {
        return std::ranges::any_of(names, [&](const std::string& name) { return is_float32(site.scope->find(name)); });
      };
      if (site.output(0).is_constant || model::is_standard(*site.node, "If Loop Scan") ||
          !(has_float32(site.node->input()) || has_float32(site.node->output()))) {
        continue;
      }
      if (model::reads_only_shape(*site.node)) {
        graph_.edit(index).set_input(0, find_narrow(site, site.node->input(0)).value_or(site.node->input(0)));
      } else if (const std::optional<Narrowing> narrowing = hazards_.contains(index) ? std::nullopt : choose(index)) {
        narrow(index, *narrowing);
      } else {
        keep(site, hazards_.at(index));
      }
    }
    graph_.commit();
    return std::move(result_);
  }

 private:
  /// The node that makes what a Loop or a Scan carries on, and those that only copy that.
  void add_state_hazards(const model::Scope& scope) {
    if (scope.outer == nullptr || !model::is_standard(*round_.site(scope.owner).node, "Loop Scan")) {
      return;
    }
    const onnx::NodeProto& loop = *round_.site(scope.owner).node;
    const bool is_loop = loop.op_type() == "Loop";
    const int64_t end = loop.input_size() - (is_loop ? 1 : model::int_attribute(loop, "num_scan_inputs", 0));
    for (int output = is_loop ? 1 : 0; output < std::min<int64_t>(end, scope.graph->output_size()); ++output) {
      for (auto index = scope.producer(scope.graph->output(output).name()); index;) {
        const onnx::NodeProto& node = *round_.site(*index).node;
        hazards_.try_emplace(*index, "the state of a loop, in which rounding errors would add up");
        index = only_moves(node) ? scope.producer(node.input(0)) : std::nullopt;
      }
    }
  }

  /// Those that make or read a tensor whose values float16 cannot hold.
  void add_range_hazards() {
    std::set<std::string> computed;
    std::map<std::string, double> magnitudes;
    for (size_t index = 0; index < graph_.size(); ++index) {
      for (const std::string& name : tensors_of(index)) {
        if (!round_.site(index).scope->find(name).is_constant) {
          computed.insert(name);
        } else if (const auto stored = magnitudes.contains(name) ? std::nullopt : graph_.constant(index, name)) {
          magnitudes[name] = largest_finite(round_.constants.read(*stored));
        }
      }
    }
    if (const Measure& measure = round_.planning.options.measure) {
      magnitudes.merge(measure(graph_.model(), computed));
    }
    for (size_t index = 0; index < graph_.size(); ++index) {
      const model::Site& site = round_.site(index);
      for (const std::string& name : tensors_of(index)) {
        const double magnitude = magnitudes.try_emplace(name, -1).first->second;
        const std::string reason = range_hazard(site, site.scope->find(name), magnitude);
        if (!reason.empty() && (magnitude > kLargestExactInteger || !is_harmless_if_zero(site, name))) {
          hazards_.try_emplace(index, reason);
        }
      }
    }
  }

  /// The node's inputs and outputs of float32.
  std::vector<std::string> tensors_of(size_t index) const {
    const model::Site& site = round_.site(index);
    std::vector<std::string> names(site.node->input().begin(), site.node->input().end());
    names.insert(names.end(), site.node->output().begin(), site.node->output().end());
    std::erase_if(names, [&](const std::string& name) { return !is_float32(site.scope->find(name)); });
    return names;
  }

  static std::string range_hazard(const model::Site& site, const model::Scope::Tensor& tensor, double magnitude) {
    if (magnitude < 0) {
      return site.in_subgraph() ? "a body that the inputs did not run, so that its ranges are not known" : "";
    }
    if (magnitude > kLargestSafe) {
      return "values that would overflow";
    }
    if (magnitude > 0 && magnitude < kSmallestSafe) {
      return "values that would vanish";
    }
    const bool was_integer = tensor.producer != nullptr && model::is_standard(*tensor.producer, "Cast") &&
                             !model::is_float(site.scope->find(tensor.producer->input(0)).type.element());
    return was_integer && magnitude > kLargestExactInteger ? "integers that would be rounded" : "";
  }

  /// A layer's bias that is next to nothing stays so.
  static bool is_harmless_if_zero(const model::Site& site, const std::string& name) {
    return model::is_standard(*site.node, "Conv ConvTranspose Gemm LayerNormalization") &&
           model::has_input(*site.node, 2) && site.node->input(2) == name;
  }

  /// Nothing if the node has to stay as it is, and then the hazards say why.
  std::optional<Narrowing> choose(size_t index) {
    const model::Site& site = round_.site(index);
    const Options& options = round_.planning.options;
    const bool is_native = Trial(site).objection(options.target).empty();
    const std::unique_ptr<op::Tuned> tuned = round_.planning.operators.match(*site.node);
    const bool gets_tuned = tuned != nullptr && (!is_native || options.optimizes(*site.node) || tuned->is_requested() ||
                                                 options.selection.has(*site.node));
    const char* reason = "what TensorRT, ONNX or the plugin has only for float32";
    std::optional<Narrowing> narrowing;
    if (gets_tuned) {
      narrowing = choose_for_tuned(site, *tuned);
    } else if (!coordinate_inputs(site, round_.planning.operators).empty()) {
      reason = "layers that take data and coordinates in one type; the plugins of --optimize take two";
    } else {
      narrowing = choose_by_schema(site);
      narrowing = narrowing && (!is_native || target_takes(site, *narrowing)) ? narrowing : std::nullopt;
    }
    if (!narrowing) {
      hazards_[index] = reason;
    }
    return narrowing;
  }

  std::optional<Narrowing> choose_for_tuned(const model::Site& site, op::Tuned& tuned) const {
    const std::vector<int> coordinates = coordinate_inputs(site, round_.planning.operators);
    const auto is_weight = [&](const std::string& name) {
      return site.scope->find(name).is_constant && is_float32(site.scope->find(name));
    };
    if (site.node->domain() == model::kPluginDomain && coordinates.empty() &&
        std::ranges::any_of(site.node->input(), is_weight)) {
      return std::nullopt;  // A pass has prepared its weights for their type.
    }
    Narrowing narrowing;
    std::vector<onnx::TypeProto> types;
    for (int input = 0; input < site.node->input_size(); ++input) {
      types.push_back(site.input(input).type.proto());
      if (is_float32(site.input(input)) && std::ranges::count(coordinates, input) == 0) {
        narrowing.inputs.push_back(input);
        types.back().mutable_tensor_type()->set_elem_type(to_);
      }
    }
    const std::vector<model::Type> views = model::views_of(types);
    tuned.bind(site);
    if (narrowing.inputs.empty() || tuned.adapt(views) || tuned.reject_types(views)) {
      return std::nullopt;
    }
    const std::vector<onnx::TypeProto> outputs = tuned.infer(views);
    for (int output = 0; output < std::min<int64_t>(site.node->output_size(), std::ssize(outputs)); ++output) {
      if (is_float32(site.output(output)) && model::Type(&outputs[output]).element() == to_) {
        narrowing.outputs.push_back(output);
      }
    }
    return narrowing;
  }

  std::optional<Narrowing> choose_by_schema(const model::Site& site) const {
    const onnx::OpSchema* schema =
        model::is_standard(site.node->domain()) ? model::find_schema(*site.node, site.opset) : nullptr;
    if (schema == nullptr || model::is_random(*site.node) || model::is_one_of(*site.node, "BitCast EyeLike Range")) {
      return std::nullopt;
    }
    const onnx::DataType wanted = onnx::Utils::DataTypeUtils::ToType("tensor(" + model::name_of(to_) + ")");
    const auto formal = [](const auto& all, int index) -> const auto& {
      return all[std::min<size_t>(index, all.size() - 1)];
    };
    Narrowing narrowing;
    std::set<std::string> constraints;
    for (int input = 0; input < site.node->input_size(); ++input) {
      if (is_float32(site.input(input)) && !model::is_shape_operand(*site.node, input) &&
          formal(schema->inputs(), input).GetTypes().contains(wanted)) {
        narrowing.inputs.push_back(input);
        constraints.insert(formal(schema->inputs(), input).GetTypeStr());
      }
    }
    const bool names_type = model::is_one_of(*site.node, "Cast ConstantOfShape DequantizeLinear");
    for (int output = 0; output < site.node->output_size(); ++output) {
      const auto& own = formal(schema->outputs(), output);
      if (is_float32(site.output(output)) && own.GetTypes().contains(wanted) &&
          (names_type || constraints.contains(own.GetTypeStr()))) {
        narrowing.outputs.push_back(output);
      }
    }
    const bool is_whole = !is_float32(site.output(0)) || (!narrowing.outputs.empty() && narrowing.outputs[0] == 0);
    return is_whole ? std::optional(narrowing) : std::nullopt;
  }

  bool target_takes(const model::Site& site, const Narrowing& narrowing) const {
    Trial trial(site);
    for (const int input : narrowing.inputs) {
      trial.retype(site.node->input(input), to_);
    }
    for (const int output : narrowing.outputs) {
      trial.retype(site.node->output(output), to_);
    }
    return trial.objection(round_.target()).empty();
  }

  void narrow(size_t index, const Narrowing& narrowing) {
    const model::Site& site = round_.site(index);
    onnx::NodeProto& node = graph_.edit(index);
    for (const int input : narrowing.inputs) {
      node.set_input(input, narrow_copy(index, site.node->input(input)));
    }
    for (const int output : narrowing.outputs) {
      const std::string& name = site.node->output(output);
      const std::string& own = narrow_[{site.scope, name}] =
          graph_.divert_output(index, output, "_" + model::name_of(to_));
      graph_.add(index, model::make_cast(own, name, Proto::FLOAT));
      graph_.may_drop(name);
    }
    if (!narrowing.outputs.empty() &&
        (model::is_standard(node, "Cast") || model::find_attribute(node, "output_dtype") != nullptr)) {
      model::set_attribute(node, attribute(node.op_type() == "Cast" ? "to" : "output_dtype", to_));
    }
    if (model::is_standard(node, "ConstantOfShape")) {
      const onnx::AttributeProto* given = model::find_attribute(node, "value");
      const model::Array value = given != nullptr ? round_.constants.read(given->t()) : model::Array::zeros(to_, {1});
      model::set_attribute(node, model::make_constant("", value.converted(to_)).attribute(0));
    }
    ++result_.converted;
  }

  std::optional<std::string> find_narrow(const model::Site& site, const std::string& name) const {
    for (const model::Scope* scope = site.scope; scope != nullptr; scope = scope->outer) {
      if (const auto found = narrow_.find({scope, name}); found != narrow_.end()) {
        return found->second;
      }
    }
    return std::nullopt;
  }

  std::string narrow_copy(size_t index, const std::string& name) {
    if (const std::optional<std::string> known = find_narrow(round_.site(index), name)) {
      return *known;
    }
    const std::string& copy = narrow_[{round_.site(index).scope, name}] =
        graph_.tensor_names.fresh(name + "_" + model::name_of(to_));
    graph_.may_drop(name);
    if (const std::optional<onnx::TensorProto> stored = graph_.constant(index, name)) {
      graph_.add_initializer(graph_.edit_scope(index), copy, model::converted(*stored, to_, graph_.model().path));
    } else {
      graph_.add(index, model::make_cast(name, copy, to_));
    }
    return copy;
  }

  void keep(const model::Site& site, const std::string& reason) {
    for (const std::string& name : site.node->output()) {
      if (is_float32(site.scope->find(name))) {
        result_.kept.push_back({name, reason});
      }
    }
  }

  const Diagnoses none_;
  Round round_;
  model::Graph& graph_;
  model::Element to_;
  Hazards hazards_;
  std::map<std::pair<const model::Scope*, std::string>, std::string> narrow_;  ///< The 16-bit copies of tensors
  Conversion result_;
};

}  // namespace

Conversion convert_precision(Planning& planning) {
  soften_masks(planning);
  return Converter(planning).convert();
}

}  // namespace plugsmith::plan
