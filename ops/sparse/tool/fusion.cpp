// A sparse convolution, with the nodes after it that its epilogue can do: scales and biases, a residual, an activation.
#include <onnx/defs/attr_proto_util.h>

#include <cmath>

#include "sparse/tool/network.h"
#include "sparse/tool/reference.h"

namespace plugsmith::sparse::rewriting {
namespace {

class Epilogue {
 public:
  Epilogue(Network& network, size_t site, SiteSet& sites, int64_t channels, const std::string& bias)
      : op(convolution_of(network.node(site))),
        output(network.node(site).output(0)),
        network_(network),
        site_(site),
        sites_(sites),
        scales_(channels, 1),
        biases_(channels, 0) {
    if (const auto values = by_channel(bias)) {
      biases_ = *values;
    } else {
      computed_bias_ = bias;
    }
    for (auto reader = network.fusible_reader(output); reader && take(*reader);
         reader = network.fusible_reader(output)) {
      output = network.node(*reader).output(0);
      network.remove(*reader);
    }
  }

  /// The name of the scales and biases.
  std::string add_affine() const {
    const int64_t channels = std::ssize(scales_);
    model::Array affine = model::Array::zeros(onnx::TensorProto::FLOAT, {computed_bias_.empty() ? 2 : 1, channels});
    for (int64_t at = 0; at < affine.size(); ++at) {
      affine.set(at, at < channels ? scales_[at] : biases_[at - channels]);
    }
    std::string known = network_.add_weights(model::label_of(network_.node(site_)) + "_affine", affine);
    if (computed_bias_.empty()) {
      return known;
    }
    model::Graph& graph = network_.graph;
    const std::string wide = graph.add_cast(site_, computed_bias_, onnx::TensorProto::FLOAT);
    const std::string row = graph.add(site_, "Flatten", {wide}, {onnx::MakeAttribute("axis", int64_t{0})});
    return graph.add(site_, "Concat", {known, row}, {onnx::MakeAttribute("axis", int64_t{0})});
  }

  Conv op;
  std::string output;
  std::string residual;

 private:
  using Channels = std::vector<double>;

  /// A constant that is the same for every row.
  std::optional<Channels> by_channel(const std::string& name) const {
    const auto array = name.empty() ? std::nullopt : network_.values_of(name);
    if (!array || array->rank() > 2 ||
        (array->size() != 1 && (array->size() != std::ssize(scales_) || array->extents.back() != array->size()))) {
      return std::nullopt;
    }
    Channels values(scales_.size());
    std::ranges::generate(values, [&, at = int64_t{0}]() mutable { return array->get(at++ % array->size()); });
    return values;
  }

  /// Multiplies what there is so far, and then adds to it.
  bool fold(const std::function<std::pair<double, double>(size_t)>& by, bool scales) {
    if (!computed_bias_.empty() || (scales && op.residual)) {
      return false;
    }
    for (size_t channel = 0; channel < scales_.size(); ++channel) {
      const auto [factor, term] = by(channel);
      scales_[channel] *= factor;
      biases_[channel] = biases_[channel] * factor + term;
    }
    return true;
  }

  bool take_normalization(const onnx::NodeProto& node) {
    std::vector<Channels> inputs;  // Scale, bias, mean, variance
    for (int input = 1; input < node.input_size(); ++input) {
      if (const auto values = by_channel(node.input(input))) {
        inputs.push_back(*values);
      }
    }
    const auto by = [&, epsilon = model::float_attribute(node, "epsilon", 1e-5F)](size_t channel) {
      const double factor = inputs[0][channel] / std::sqrt(inputs[3][channel] + epsilon);
      return std::pair(factor, inputs[1][channel] - inputs[2][channel] * factor);
    };
    return inputs.size() == 4 && model::int_attribute(node, "training_mode", 0) == 0 && fold(by, true);
  }

  bool take_residual(const std::string& name) {
    const Rows* rows = network_.find_rows(name);
    const model::Extents extents = network_.scope.find(name).type.extents();
    if (op.residual || rows == nullptr || rows->sites != &sites_ || !rows->is_whole || extents.size() != 2 ||
        extents[1] != std::ssize(scales_)) {
      return false;
    }
    residual = rows->name;
    return op.residual = true;
  }

  bool take_arithmetic(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    const bool is_first = node.input(0) == output;
    const std::string& other = node.input(is_first ? 1 : 0);
    const auto values = by_channel(other);
    if (!values) {
      return type == "Add" && other != output && take_residual(other);
    }
    const auto by = [&](size_t channel) {
      const double value = (*values)[channel];
      return type == "Mul" ? std::pair(value, 0.0) : std::pair(1.0, type == "Add" ? value : -value);
    };
    return (is_first || type != "Sub") && fold(by, type == "Mul");
  }

  bool take(size_t site) {
    static const std::map<std::string, Activation> activations = {
        {"Relu", Activation::kRelu}, {"Sigmoid", Activation::kSigmoid}, {"LeakyRelu", Activation::kLeakyRelu}};
    const onnx::NodeProto& node = network_.node(site);
    const std::string& type = node.op_type();
    if (!model::is_standard(node.domain()) || node.output_size() != 1 || op.activation != Activation::kNone) {
      return false;
    }
    if (activations.contains(type)) {
      op.activation = activations.at(type);
      op.alpha = model::float_attribute(node, "alpha", 0.01F);
      return true;
    }
    return type == "Identity" || (type == "BatchNormalization" && take_normalization(node)) ||
           ((type == "Add" || type == "Sub" || type == "Mul") && node.input_size() == 2 && take_arithmetic(node));
  }

  Network& network_;
  size_t site_;
  SiteSet& sites_;
  Channels scales_;
  Channels biases_;
  std::string computed_bias_;
};

/// Gives the number of output channels.
int64_t check_operands(const model::Site& site, const SiteMap& map, int bias_input) {
  const model::Extents features = site.input(0).type.extents();
  const model::Extents weights = site.input(1).type.extents();
  const model::Type& bias = site.input(bias_input).type;
  const int64_t channels = features.size() == 2 ? features[1] : -1;
  if (weights.size() < 2 || std::ranges::min(weights) < 1 || (channels >= 0 && weights.back() != channels) ||
      (map.taps >= 0 && model::volume({weights.begin() + 1, weights.end() - 1}) != map.taps)) {
    throw model::error_at(*site.node,
                          "the weights must be [outputs, kernel..., inputs] with fixed extents, for {} taps and the "
                          "features {}, but are {}; transpose them in the export",
                          map.taps, model::text_of(features), model::text_of(weights));
  }
  if (bias.rank() && !bias.has_dynamic_extent() && model::volume(bias.extents()) != weights[0]) {
    throw model::error_at(*site.node, "the bias must be [{}], but is {}; check the export", weights[0],
                          model::text_of(bias.extents()));
  }
  return weights[0];
}

}  // namespace

void fuse_convolution(Network& network, size_t site, const SiteMap& map, int bias_input) {
  const model::Site& layer = network.scope.site(site);
  const onnx::NodeProto& node = *layer.node;
  Epilogue epilogue(network, site, *map.to, check_operands(layer, map, bias_input),
                    model::has_input(node, bias_input) ? node.input(bias_input) : "");

  std::string weights = node.input(1);
  const model::Element stored = layer.input(1).type.element();
  const model::Element known = layer.input(0).type.element();
  const model::Element element = known != onnx::TensorProto::UNDEFINED ? known : stored;
  if (!model::is_float(stored)) {
    throw model::error_at(node, "the weights must be floating-point, but are {}; export them before they are quantized",
                          model::name_of(stored));
  }
  const bool packs = element == onnx::TensorProto::FLOAT16 && !network.how.is_reference;
  if (const auto values = packs ? network.values_of(weights) : std::nullopt) {
    weights = network.add_weights(weights + "_packed", pack(*values));
    epilogue.op.packed = true;
  } else if (stored != element) {
    weights = network.graph.add_cast(site, weights, element);
  }
  std::vector<std::string> inputs = {
      network.current_name(node.input(0)), map.name, map.to->count, weights, epilogue.add_affine(), epilogue.residual};
  inputs.resize(epilogue.op.residual ? 6 : 5);
  network.add(site, model::label_of(node), epilogue.op, inputs, {network.define_rows(epilogue.output, *map.to)});
  network.remove(site);
}

}  // namespace plugsmith::sparse::rewriting
