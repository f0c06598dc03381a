#include "plan/candidate.h"

#include <onnx/defs/attr_proto_util.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "compiler/compile.h"
#include "model/definitions.h"
#include "model/weights.h"
#include "operator/plugin_node.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

/// Multiples of 1/128 from -0.25 to 1.25. Every type holds them exactly, also after a simple scaling.
double trial_value(int input, int64_t offset) {
  uint64_t bits = (static_cast<uint64_t>(offset) * 64 + input + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15U;
  return static_cast<double>((bits >> 32) % 193) / 128 - 0.25;
}

/// The model's nodes round after each step.
double tolerance_of(model::Element element) {
  return element == Proto::BFLOAT16 ? 0x1p-6 : element == Proto::FLOAT16 ? 0x1p-9 : 1e-5;
}

/// Has the node make and hold float64 in the place of other floating-point types.
void widen(onnx::NodeProto& node) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_t() && model::is_float(model::element_of(attribute.t()))) {
      *attribute.mutable_t() = model::tensor_of(model::read_tensor(attribute.t(), {}).converted(Proto::DOUBLE));
    } else if (attribute.name() == "to" && model::is_float(static_cast<model::Element>(attribute.i()))) {
      attribute.set_i(Proto::DOUBLE);
    }
  }
}

bool agree(const compiler::OutputSample& theirs, const compiler::OutputSample& ours, double tolerance) {
  if (theirs.extents != ours.extents || theirs.element != ours.element) {
    return false;
  }
  double norm = 0;
  double error = 0;
  for (size_t index = 0; index < theirs.values.size(); ++index) {
    norm = std::hypot(norm, theirs.values[index]);
    error = std::hypot(error, ours.values[index] - theirs.values[index]);
  }
  return error < tolerance * norm;
}

}  // namespace

/// A region with all that its outputs need: the model's nodes back to the sources, and the candidate's.
class Candidate::Trial {
 public:
  Trial(const Candidate& candidate, const std::vector<std::string>& outputs)
      : candidate_(candidate), scope_(candidate.scope_) {
    model::import_opset(region_.opsets, "", scope_.site(scope_.sites[0]).opset);
    for (const std::string& name : outputs) {
      mark_inner(name);
    }
    for (const std::string& name : outputs) {
      region_.add_output(name);
      provide(name);
    }
  }

  std::vector<compiler::OutputSample> run(int64_t count, double scale = 1) const {
    const auto element = [=](int input, int64_t offset) { return scale * trial_value(input, offset); };
    return compiler::sample_outputs(region_, element, count);
  }

  void compute_in_float64() {
    std::ranges::for_each(region_.nodes, widen);
    for (const op::Port& port : std::exchange(region_.inputs, {})) {
      region_.add_input(port.tensor, model::tensor_type(Proto::DOUBLE, port.declared().extents()));
    }
  }

 private:
  static constexpr size_t kMostTensors = 4000;

  const onnx::NodeProto* producer_of(const std::string& name) const {
    const std::optional<size_t> site = scope_.producer(name);
    return site && !candidate_.sources_.contains(name) ? scope_.site(*site).node : nullptr;
  }

  /// The tensors whose values flow from the sources to the output.
  void mark_inner(const std::string& name) {
    const model::Scope::Tensor& tensor = scope_.find(name);
    const onnx::NodeProto* producer = producer_of(name);
    if (producer != nullptr && !tensor.is_static && model::is_float(tensor.type.element()) &&
        inner_.insert(name).second && inner_.size() < kMostTensors) {
      const int operands = model::is_standard(*producer, "CastLike") ? 1 : producer->input_size();
      std::for_each_n(producer->input().begin(), operands, [&](const std::string& input) { mark_inner(input); });
    }
  }

  void provide(const std::string& name) {
    if (name.empty() || !defined_.insert(name).second) {
      return;
    }
    if (defined_.size() > kMostTensors) {
      throw Error("too many nodes compute its shapes");
    }
    const model::Scope::Tensor& tensor = scope_.find(name);
    const onnx::NodeProto* producer = producer_of(name);
    const auto own = std::ranges::find(candidate_.nodes_, name, [](const auto& node) { return node.output(0); });
    if (own != candidate_.nodes_.end()) {
      add_node(*own);
    } else if (const auto values = tensor.small_values(); values && !candidate_.sources_.contains(name)) {
      *region_.nodes.Add() = model::make_constant(name, *values);
    } else if (producer != nullptr && model::is_standard(producer->domain()) &&
               model::subgraphs_of(*producer).empty() &&
               (inner_.contains(name) || tensor.is_static || !model::is_float(tensor.type.element()))) {
      add_node(*producer);
    } else if (model::is_float(tensor.type.element())) {
      add_input(name, name);
    } else {
      add_sizes(name);
    }
  }

  void add_node(onnx::NodeProto node) {
    if (model::reads_only_shape(node) && !inner_.contains(node.input(0)) && scope_.find(node.input(0)).type.rank()) {
      node.set_input(0, add_input(candidate_.names_.fresh(candidate_.stem_ + " like"), node.input(0)));
    } else {
      for (const std::string& name : node.input()) {
        provide(name);
      }
    }
    defined_.insert(node.output().begin(), node.output().end());
    node.set_domain("");
    if (const auto definition = candidate_.definitions_.find(node.output(0));
        definition != candidate_.definitions_.end()) {
      add_body(definition->second, node);
    } else {
      *region_.nodes.Add() = std::move(node);
    }
  }

  void add_body(const onnx::FunctionProto& function, const onnx::NodeProto& call) {
    std::map<std::string, std::string> names = {{function.output(0), call.output(0)}};
    for (int index = 0; index < function.input_size(); ++index) {
      names[function.input(index)] = call.input(index);
    }
    const auto rename = [&](std::string& name) {
      name = names.try_emplace(name, call.output(0) + " " + name).first->second;
    };
    for (onnx::NodeProto node : function.node()) {
      for (std::string& name : *node.mutable_input()) {
        rename(name);
      }
      for (std::string& name : *node.mutable_output()) {
        rename(name);
      }
      *region_.nodes.Add() = std::move(node);
    }
  }

  model::Extents extents_of(const std::string& name) const {
    if (const auto source = candidate_.sources_.find(name); source != candidate_.sources_.end()) {
      return source->second;
    }
    const model::Type& type = scope_.find(name).type;
    if (type.rank().value_or(kMaxRank + 1) > kMaxRank) {
      throw Error("the rank of {} is not known", quote(name));
    }
    model::Extents extents = type.extents();
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      const auto symbol = candidate_.symbols_.find(type.shape().dim(axis).dim_param());
      if (extents[axis] < 0) {
        extents[axis] = symbol != candidate_.symbols_.end() ? symbol->second : candidate_.usual_extents_[axis];
      }
    }
    return extents;
  }

  const std::string& add_input(const std::string& name, const std::string& like) {
    const model::Element element = scope_.find(like).type.element();
    const model::Element real = model::is_float(element) ? element : Proto::FLOAT;
    return region_.add_input(name, model::tensor_type(real, extents_of(like))).tensor;
  }

  /// Integers that the model is given can only be sizes here.
  void add_sizes(const std::string& name) {
    const model::Extents extents = extents_of(name);
    if (model::volume(extents) > static_cast<int64_t>(kMostTensors)) {
      throw Error("{} is too large to be a list of sizes", quote(name));
    }
    model::Extents sizes(model::volume(extents));
    auto seed = std::accumulate(name.begin(), name.end(),
                                static_cast<unsigned>(candidate_.guess(0)));  // Each trial must make up the same.
    std::ranges::generate(sizes, [&] { return 3 + ++seed * 5 % 11; });
    *region_.nodes.Add() =
        model::make_constant(name, model::integer_array(extents, sizes).converted(scope_.find(name).type.element()));
  }

  const Candidate& candidate_;
  const model::Scope& scope_;
  compiler::Region region_;
  std::set<std::string> inner_;
  std::set<std::string> defined_;
};

std::string Candidate::add(const std::string& op_type, const std::vector<std::string>& inputs,
                           const std::vector<onnx::AttributeProto>& attributes) {
  return (*nodes_.Add() = model::make_node(op_type, inputs, {names_.fresh(stem_ + "_" + op_type)}, attributes))
      .output(0);
}

std::string Candidate::add_integers(const model::Extents& values) { return add_constant({std::ssize(values)}, values); }

std::string Candidate::add_constant(const model::Extents& extents, const model::Extents& values) {
  return (*nodes_.Add() =
              model::make_constant(names_.fresh(stem_ + "_Constant"), model::integer_array(extents, values)))
      .output(0);
}

std::optional<std::string> Candidate::extent_of(const std::string& tensor, int axis) {
  const model::Extents known = type(tensor).extents();
  const onnx::NodeProto* producer = scope_.find(tensor).producer;
  if (axis < 0 || axis >= std::ssize(known)) {
    return std::nullopt;
  }
  if (known[axis] >= 0) {
    return add_integers({known[axis]});
  }
  if (producer == nullptr) {
    return std::nullopt;
  }
  // The whole shape may read what is about to go, so take one piece.
  if (model::is_standard(*producer, "Reshape") && model::has_input(*producer, 1)) {
    const onnx::NodeProto* pieces = scope_.find(producer->input(1)).producer;
    const bool is_listed =
        pieces != nullptr && model::is_standard(*pieces, "Concat") && pieces->input_size() == std::ssize(known);
    return is_listed ? pieces->input(axis) : add("Gather", {producer->input(1), add_integers({axis})});
  }
  if (const model::Extents order = model::ints_attribute(*producer, "perm"); order.size() == known.size()) {
    return extent_of(producer->input(0), static_cast<int>(order[axis]));
  }
  return model::is_standard(*producer, "Cast") || model::is_standard(*producer, "Identity")
             ? extent_of(producer->input(0), axis)
             : std::nullopt;
}

std::optional<std::string> Candidate::add_extents(const std::vector<std::string>& tensors,
                                                  const std::vector<int>& axes) {
  const model::Extents shape = {std::ssize(tensors), std::ssize(axes)};
  const int before = nodes_.size();
  model::Extents known;
  std::vector<std::string> pieces;
  for (const std::string& tensor : tensors) {
    for (const int axis : axes) {
      const std::optional<std::string> piece = extent_of(tensor, axis);
      if (!piece) {
        return std::nullopt;
      }
      pieces.push_back(*piece);
      known.push_back(type(tensor).extents()[axis]);
    }
  }
  if (std::ranges::count(known, -1) > 0) {
    return add("Reshape", {add("Concat", pieces, {onnx::MakeAttribute("axis", int64_t{0})}), add_integers(shape)});
  }
  nodes_.DeleteSubrange(before, nodes_.size() - before);
  return add_constant(shape, known);
}

std::string Candidate::add_plugin(op::Tuned& tuned, const std::vector<std::string>& inputs) {
  std::vector<onnx::TypeProto> types;
  for (const compiler::OutputSample& input : Trial(*this, inputs).run(0)) {
    types.push_back(model::tensor_type(input.element, input.extents));
  }
  const std::vector<model::Type> views = model::views_of(types);
  std::optional<std::string> objection = tuned.adapt(views);
  objection = objection ? objection : tuned.reject_types(views);
  const auto definition = tuned.definition(scope_.site(scope_.sites[0]).opset, views);
  if (objection || !definition || tuned.infer(views).empty()) {
    throw Error("{}", objection.value_or("the operator has no definition at this opset"));
  }
  std::string output = add(tuned.plugin().name, inputs);
  onnx::NodeProto& node = *nodes_.rbegin();
  node.set_domain(model::kPluginDomain);
  op::write_attributes(tuned.attributes(), node);
  definitions_[output] = *definition;
  return output;
}

void Candidate::assume(const std::string& tensor, const model::Extents& extents) {
  sources_[tensor] = extents;
  const auto& dims = type(tensor).shape().dim();
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (!dims[axis].dim_param().empty()) {
      symbols_.try_emplace(dims[axis].dim_param(), extents.at(axis));
    }
  }
}

model::Extents Candidate::evaluate(const std::string& tensor) const {
  constexpr int64_t kMostValues = 1 << 12;
  const std::vector<double> values = Trial(*this, {tensor}).run(kMostValues)[0].values;
  return {values.begin(), values.end()};
}

model::Extents Candidate::measure(const std::string& tensor) const { return Trial(*this, {tensor}).run(0)[0].extents; }

/// A clip or an epsilon shows only at some magnitudes, and rounding may hide it. At those, all samples may be zeros.
bool Candidate::confirm(const std::string& result, const std::string& output, int64_t nodes) const {
  constexpr int64_t kFewestElements = 64;
  constexpr double kToleranceOfFloat64 = 1e-6;  // The model's constants are no better than float32.
  const int64_t count = std::max(kFewestElements, 2 * nodes);
  Trial trial(*this, {output, result});
  if (const auto samples = trial.run(count); !agree(samples[0], samples[1], tolerance_of(samples[0].element))) {
    return false;
  }
  trial.compute_in_float64();
  return std::ranges::all_of(std::array{1.0, 16.0, 1.0 / 16}, [&](double scale) {
    const std::vector<compiler::OutputSample> samples = trial.run(count, scale);
    return agree(samples[0], samples[1], kToleranceOfFloat64) || (scale != 1 && samples[0].values == samples[1].values);
  });
}

}  // namespace plugsmith::plan
