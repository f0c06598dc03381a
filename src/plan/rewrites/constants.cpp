#include "plan/rewrites/constants.h"

#include <cmath>

#include "compiler/compile.h"
#include "model/external.h"
#include "model/weights.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

constexpr int64_t kMostElements = 1 << 22;
constexpr int kDeepestFolding = 256;

/// A Writer leaves the arithmetic on these weights to be folded, since TensorRT fuses only plain ones.
bool takes_written_weights(const Round& round, size_t index) {
  const model::Site& site = round.site(index);
  return round.graph.is_added(site.id) && model::is_standard(*site.node, "Conv DequantizeLinear Gemm QuantizeLinear");
}

void fold_inputs(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  const bool is_written = takes_written_weights(round, index);
  std::map<int, const model::Array*> folded;
  Trial trial(site);
  const std::string before = trial.objection(round.target());
  for (int input = is_written ? 1 : 0; input < site.node->input_size(); ++input) {
    if (!site.input(input).is_constant && round.constants.of_input(index, input)) {
      folded[input] = &*round.constants.of_input(index, input);
      trial.make_constant(site.node->input(input), *folded[input]);
    }
  }
  if (folded.empty() || (!is_written && trial.objection(round.target()) == before)) {
    return;
  }
  Writer writer = round.graph.writer(index);
  for (const auto& [input, values] : folded) {
    round.graph.may_drop(site.node->input(input));
    round.graph.edit(index).set_input(input, writer.constant(*values).name);
  }
  round.graph.add(index, writer);
  round.cure(index,
             trial.objection(round.target()).empty() ? "with constants for the inputs that follow from such" : "");
}

}  // namespace

model::Array Constants::read(const onnx::TensorProto& tensor) const {
  if (options_.reads_external_data || !model::is_external(tensor) || model::has_values(tensor)) {
    return model::read_tensor(tensor, graph_.model().path);
  }
  model::Array zeros = model::Array::zeros(model::element_of(tensor), model::extents_of(tensor));
  zeros.bytes.resize(std::max<size_t>(zeros.bytes.size(), (zeros.size() + 1) / 2));  // For elements of 4 bits
  return zeros;
}

const std::optional<model::Array>& Constants::of(size_t site, const std::string& name) { return find(site, name, 0); }

const std::optional<model::Array>& Constants::of_input(size_t site, int input) {
  const onnx::NodeProto& node = *graph_.sites()[site].node;
  return of(site, model::has_input(node, input) ? node.input(input) : "");
}

bool Constants::fold_normalization(size_t site, model::Array& weights, model::Array& bias) {
  const onnx::NodeProto& node = *graph_.sites()[site].node;
  const int64_t channels = weights.extents[0];
  const auto fits = [&](int input) {
    return of_input(site, input) && of_input(site, input).value().size() == channels;
  };
  if (model::int_attribute(node, "training_mode", 0) != 0 || bias.size() != channels ||
      !std::ranges::all_of(std::array{1, 2, 3, 4}, fits)) {
    return false;
  }
  const model::Array& scale = of_input(site, 1).value();
  const model::Array& shift = of_input(site, 2).value();
  const model::Array& mean = of_input(site, 3).value();
  const model::Array& variance = of_input(site, 4).value();
  const double epsilon = model::float_attribute(node, "epsilon", 1e-5F);
  const int64_t depth = weights.size() / channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double factor = scale.get(channel) / std::sqrt(variance.get(channel) + epsilon);
    bias.set(channel, (bias.get(channel) - mean.get(channel)) * factor + shift.get(channel));
    for (int64_t index = channel * depth; index < (channel + 1) * depth; ++index) {
      weights.set(index, weights.get(index) * factor);
    }
  }
  return true;
}

void Constants::assume(const std::string& name, model::Array values) {
  values_[name] = std::move(values);
  has_assumptions_ = true;
}

const std::optional<model::Array>& Constants::find(size_t site, const std::string& name, int depth) {
  if (!values_.contains(name)) {
    values_[name] = compute(site, name, depth);
  }
  return values_.at(name);
}

std::optional<model::Array> Constants::compute(size_t site, const std::string& name, int depth) {
  const model::Scope* scope = graph_.sites()[site].scope;
  const model::Scope::Tensor& tensor = scope->find(name);
  if (std::optional<model::Array> known = tensor.known_values()) {
    return known;
  }
  if (tensor.is_constant) {
    const bool is_modest =
        model::size_of(tensor.type.element()) > 0 && model::volume(tensor.type.extents()) <= kMostElements;
    const std::optional<onnx::TensorProto> stored = is_modest ? graph_.constant(site, name) : std::nullopt;
    return stored ? std::optional(read(*stored)) : std::nullopt;
  }
  while (scope != nullptr && !scope->producer(name)) {
    scope = scope->outer;
  }
  // Dequantized weights stay as they are, since TensorRT computes on their integers.
  if (!(tensor.is_static || has_assumptions_) || scope == nullptr || depth > kDeepestFolding ||
      tensor.producer->op_type() == "DequantizeLinear" || !model::subgraphs_of(*tensor.producer).empty()) {
    return std::nullopt;
  }
  const size_t producer = scope->producer(name).value();
  compiler::Region region;
  region.opsets = *scope->opsets;
  *region.nodes.Add() = *tensor.producer;
  std::vector<model::Array> inputs;
  for (const std::string& input : std::set(tensor.producer->input().begin(), tensor.producer->input().end())) {
    if (input.empty()) {
      continue;
    }
    const std::optional<model::Array>& values = find(producer, input, depth + 1);
    if (!values) {
      return std::nullopt;
    }
    if (values->size() <= 2 * kMaxRank) {  // It may be an axis or a scale, which the compiler must know.
      *region.nodes.Add() = model::make_constant(input, *values);
      region.nodes.SwapElements(region.nodes.size() - 1, region.nodes.size() - 2);
    } else {
      region.add_input(input, model::tensor_type(values->element, values->extents));
      inputs.push_back(*values);
    }
  }
  region.add_output(name);
  try {
    return compiler::interpret(region, inputs, {.most_elements = kMostElements}).at(0);
  } catch (const Error&) {
    return std::nullopt;  // The compiler says why, if the node needs a plugin.
  }
}

bool fold_node(Round& round, size_t index) {
  const model::Site& site = round.site(index);
  std::vector<std::pair<std::string, model::Array>> results;
  for (const std::string& output : site.node->output()) {
    if (!output.empty() && round.constants.of(index, output)) {
      results.emplace_back(output, *round.constants.of(index, output));
    } else if (!output.empty()) {
      return false;
    }
  }
  for (const auto& [name, values] : results) {
    round.graph.add(index, model::make_constant(name, values));
  }
  round.graph.remove(index);
  round.cure(index, "to its constant result");
  return true;
}

void fold_operands(Round& round) {
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const onnx::NodeProto& node = *round.site(index).node;
    const bool is_open = round.open(index) != nullptr && !node.input().empty() && model::subgraphs_of(node).empty();
    if (!(is_open && fold_node(round, index)) && (is_open || takes_written_weights(round, index))) {
      fold_inputs(round, index);
    }
  }
}

}  // namespace plugsmith::plan
