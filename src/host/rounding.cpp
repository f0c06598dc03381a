#include "host/rounding.h"

#include "model/analysis.h"
#include "model/definitions.h"
#include "model/editor.h"
#include "model/tuned_support.h"

namespace plugsmith::host {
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

class NoisyRegion {
 public:
  NoisyRegion(onnx::FunctionProto region, int seed) : region_(std::move(region)), random_(seed) {
    region_.clear_node();
  }

  void add_exact(const onnx::NodeProto& node) { *region_.add_node() = node; }

  /// `is_read` says of each output whether another node reads it. Only then may a 16-bit one be rounded on the way.
  void add_rounding(onnx::NodeProto node, const std::function<model::Element(const std::string&)>& element_of,
                    const std::function<bool(const std::string&)>& is_read) {
    for (int input = 0; input < node.input_size(); ++input) {
      const model::Element element = element_of(node.input(input));
      if (model::is_float(element) && !model::is_shape_operand(node, input)) {
        node.set_input(input, scaled(node.input(input), element, is_one_of(node, kCompound)));
      }
    }
    const onnx::NodeProto given = node;
    for (std::string& output : *node.mutable_output()) {
      output = model::is_float(element_of(output)) ? fresh() : output;
    }
    add_exact(node);
    for (int output = 0; output < node.output_size(); ++output) {
      const std::string& name = given.output(output);
      if (name != node.output(output)) {
        const std::string moved = disturbed(node, node.output(output), element_of(name), is_read(name));
        add_exact(model::make_node("Identity", {moved}, {name}));
      }
    }
  }

  onnx::FunctionProto take() { return std::move(region_); }

 private:
  std::string fresh() { return fmt::format("rounding error {}", ++count_); }

  std::string add(const std::string& op_type, const std::vector<std::string>& inputs) {
    return (*region_.add_node() = model::make_node(op_type, inputs, {fresh()})).output(0);
  }

  std::string cast(const std::string& name, model::Element element) {
    return (*region_.add_node() = model::make_cast(name, fresh(), element)).output(0);
  }

  std::string constant(double value) {
    return (*region_.add_node() = model::make_constant(fresh(), model::array_of({}, {value}).converted(Proto::FLOAT)))
        .output(0);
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
    return is_stored && is_narrow(element) && random_() % 2 == 0 ? cast(moved, element) : moved;
  }

  onnx::FunctionProto region_;
  std::mt19937 random_;
  int count_ = 0;
};

}  // namespace

bool cancels(const onnx::NodeProto& node) { return is_one_of(node, kCancelling); }

bool interpolates(const onnx::NodeProto& node) {
  return is_one_of(node, "Resize Upsample") && model::string_attribute(node, "mode", "nearest") != "nearest";
}

double rounding_error_of(model::Element element) {
  return element == Proto::FLOAT16 ? 0x1p-11 : element == Proto::BFLOAT16 ? 0x1p-8 : 0x1p-19;
}

onnx::FunctionProto with_rounding_errors(const onnx::FunctionProto& region, const std::vector<model::Array>& inputs,
                                         int seed) {
  const model::Analysis analysis(with_typed_inputs(region, inputs));
  std::map<std::string, model::Element> elements = {{"", Proto::UNDEFINED}};
  std::set<std::string> read;
  for (int input = 0; input < region.input_size(); ++input) {
    elements[region.input(input)] = inputs[input].element;
  }
  for (const onnx::ValueInfoProto& declared : region.value_info()) {
    elements.emplace(declared.name(), model::Type(&declared.type()).element());
  }
  for (const model::Site& site : analysis.sites()) {
    const onnx::NodeProto& node = *site.node;
    read.insert(node.input().begin(), node.input().end());
    for (int output = 0; output < node.output_size(); ++output) {
      const model::Element inferred = site.output(output).type.element();
      const bool follows_input = inferred == Proto::UNDEFINED && node.input_size() > 0;  // After a vendor's node
      elements.emplace(node.output(output), follows_input ? elements[node.input(0)] : inferred);
    }
  }
  NoisyRegion noisy(region, seed);
  for (const onnx::NodeProto& node : region.node()) {
    if (never_rounds(node)) {
      noisy.add_exact(node);
    } else {
      noisy.add_rounding(
          node, [&](const std::string& name) { return elements[name]; },
          [&](const std::string& name) { return read.contains(name); });
    }
  }
  return noisy.take();
}

}  // namespace plugsmith::host
