#include "checks/oracle/rounding.h"

#include "model/definitions.h"
#include "operator/tuned_support.h"

namespace plugsmith::checks {
namespace {

using Proto = onnx::TensorProto;

constexpr std::string_view kCancelling =
    "Acosh BlackmanWindow Celu Elu GRU HannWindow HardSigmoid LogSoftmax LSTM NegativeLogLikelihoodLoss "
    "ParametricSoftplus ReduceLogSumExp RNN Selu Sigmoid SoftmaxCrossEntropyLoss Softplus";

/// These multiply their input by a difference of numbers near 1.
constexpr std::string_view kGating = "BiasGelu FastGelu Gelu Mish QuickGelu SwiGLU Swish";

/// These have tensors of their inputs' type within them.
constexpr std::string_view kCompound =
    "Attention DeformConv DFT Einsum GroupNormalization GRU LSTM MeanVarianceNormalization MultiHeadAttention RNN STFT";

/// The error of each result is a share of the largest.
constexpr std::string_view kNormwise = "DFT Inverse InverseTRT Irfft Rfft STFT";

/// Adds the errors of one node.
class RoundingErrors {
 public:
  RoundingErrors(model::Graph& graph, size_t site, std::mt19937& random)
      : graph_(graph), site_(site), random_(random) {}

  /// `is_read` says whether another node reads the output. Only then may a 16-bit one be rounded on the way.
  void disturb_output(int position, model::Element element, bool is_read) {
    onnx::NodeProto& node = graph_.edit(site_);
    const std::string name = node.output(position);
    node.set_output(position, graph_.tensor_names.fresh(name + " exact"));
    graph_.add(site_, model::make_node("Identity", {disturbed(node, node.output(position), element, is_read)}, {name}));
  }

  void disturb_input(int position, model::Element element) {
    onnx::NodeProto& node = graph_.edit(site_);
    node.set_input(position, scaled(node.input(position), element, is_one_of(node, kCompound)));
  }

 private:
  std::string add(const std::string& op, const std::vector<std::string>& inputs) {
    return graph_.add(site_, op, inputs);
  }
  std::string cast(const std::string& name, model::Element element) { return graph_.add_cast(site_, name, element); }
  std::string constant(double value) {
    return graph_.add_constant(site_, op::array_of({}, {value}).converted(Proto::FLOAT));
  }

  /// A hash of each value, from -reach to reach. ONNX Runtime lacks the random operators in the newest opsets.
  std::string noise(const std::string& values, model::Element element, double reach) {
    const std::string positive = add("Add", {add("Abs", {cast(values, Proto::FLOAT)}), constant(1e-37)});
    const std::string logarithm = add("Log", {add("Min", {positive, constant(1e37)})});
    const std::string angle =
        add("Mul", {logarithm, constant(std::uniform_real_distribution<double>(1e3, 2e3)(random_))});
    const std::string scaled =
        add("Mul", {add("Sin", {add("Add", {angle, constant(random_() % 1000)})}), constant(reach)});
    return element == Proto::DOUBLE ? cast(scaled, element) : scaled;
  }

  /// As a factor, so that an infinity stays one.
  std::string scaled(const std::string& values, model::Element element, bool is_stored) {
    const std::string one = element == Proto::DOUBLE ? cast(constant(1), element) : constant(1);
    return add(
        "Mul",
        {values, add("Add", {one, noise(values, element, rounding_error_of(is_stored ? element : Proto::FLOAT))})});
  }

  std::string disturbed(const onnx::NodeProto& node, const std::string& result, model::Element element,
                        bool is_stored) {
    std::string moved = scaled(result, element, is_stored);
    if (cancels(node)) {
      moved = add("Add", {moved, noise(result, element, kErrorOfUnit)});
    } else if (interpolates(node)) {
      const std::string longest = add("ReduceMax", {cast(add("Shape", {node.input(0)}), Proto::FLOAT)});
      const std::string unit =
          add("Mul", {longest, add("ReduceMax", {cast(add("Abs", {node.input(0)}), Proto::FLOAT)})});
      const std::string error = add("Mul", {unit, noise(result, Proto::FLOAT, kErrorOfUnit / 2)});
      moved = add("Add", {moved, element == Proto::DOUBLE ? cast(error, element) : error});
    } else if (is_one_of(node, kGating) || is_one_of(node, kNormwise)) {
      const std::string unit = is_one_of(node, kGating) ? node.input(0) : add("ReduceMax", {add("Abs", {result})});
      moved = add("Add", {moved, add("Mul", {unit, noise(result, element, kErrorOfUnit)})});
    }
    // A kernel may store it, or keep it in float32. The cast overflows and underflows as the type does.
    return is_stored && is_16_bit_float(element) && random_() % 2 == 0 ? cast(moved, element) : moved;
  }

  model::Graph& graph_;
  size_t site_;
  std::mt19937& random_;
};

}  // namespace

bool cancels(const onnx::NodeProto& node) { return is_one_of(node, kCancelling); }

bool interpolates(const onnx::NodeProto& node) {
  return is_one_of(node, "Resize Upsample") && model::string_attribute(node, "mode", "nearest") != "nearest";
}

double rounding_error_of(model::Element element) {
  switch (element) {
    case Proto::FLOAT16: return 0x1p-11;
    case Proto::BFLOAT16: return 0x1p-8;
    default: return 0x1p-19;
  }
}

onnx::FunctionProto with_rounding_errors(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs,
                                         int seed) {
  model::Model typed = with_typed_inputs(region, inputs);
  model::Graph graph(typed, region_inference());
  std::map<std::string, model::Element> elements = {{"", Proto::UNDEFINED}};
  std::set<std::string> read;
  for (int input = 0; input < region.input_size(); ++input) {
    elements[region.input(input)] = inputs[input].element;
  }
  for (const onnx::ValueInfoProto& declared : region.value_info()) {
    elements.emplace(declared.name(), model::Type(&declared.type()).element());
  }
  for (const model::Site& site : graph.sites()) {
    const onnx::NodeProto& node = *site.node;
    read.insert(node.input().begin(), node.input().end());
    for (int output = 0; output < node.output_size(); ++output) {
      const model::Element inferred = site.output(output).type.element();
      const bool follows_input = inferred == Proto::UNDEFINED && node.input_size() > 0;  // After a vendor's node
      elements.emplace(node.output(output), follows_input ? elements[node.input(0)] : inferred);
    }
  }
  std::mt19937 random(seed);
  for (const size_t site : graph.scopes().front().sites) {
    const onnx::NodeProto& node = *graph.sites()[site].node;
    if (never_rounds(node)) {
      continue;
    }
    RoundingErrors errors(graph, site, random);
    for (int input = 0; input < node.input_size(); ++input) {
      if (model::is_float(elements[node.input(input)]) && !model::is_shape_operand(node, input)) {
        errors.disturb_input(input, elements[node.input(input)]);
      }
    }
    for (int output = 0; output < node.output_size(); ++output) {
      if (const std::string& name = node.output(output); model::is_float(elements[name])) {
        errors.disturb_output(output, elements[name], read.contains(name));
      }
    }
  }
  graph.commit();
  onnx::FunctionProto noisy = region;
  noisy.mutable_node()->Swap(typed.proto.mutable_graph()->mutable_node());
  return noisy;
}

}  // namespace plugsmith::checks
