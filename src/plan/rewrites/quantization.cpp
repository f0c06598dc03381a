// Brings QuantizeLinear and DequantizeLinear into the one form that TensorRT has: signed, and with a zero point of 0.
// Where that cannot be exact, the same values are computed on reals, unless the user lets them change.
#include <cmath>

#include "model/weights.h"
#include "plan/neighbours.h"
#include "plan/rewrites/round.h"

namespace plugsmith::plan {
namespace {

constexpr double kLargestInt8 = 127;

struct Levels {
  double lowest;
  double highest;

  double middle() const { return (lowest + highest + 1) / 2; }  ///< The zero point that is 0 once the type is signed
};

std::optional<Levels> levels_of(model::Element element) {
  static const std::map<model::Element, Levels> levels = {{Proto::INT4, {-8, 7}},
                                                          {Proto::UINT4, {0, 15}},
                                                          {Proto::INT8, {-128, 127}},
                                                          {Proto::UINT8, {0, 255}},
                                                          {Proto::INT16, {-32768, 32767}},
                                                          {Proto::UINT16, {0, 65535}},
                                                          {Proto::INT32, {INT32_MIN, INT32_MAX}}};
  return levels.contains(element) ? std::optional(levels.at(element)) : std::nullopt;
}

bool all_are(const model::Array& values, const std::function<bool(double)>& test) {
  for (int64_t index = 0; index < values.size(); ++index) {
    if (!test(values.get(index))) {
      return false;
    }
  }
  return true;
}

/// Whether a convolution or a product reads the tensor, behind any nodes that move it. A function may hold one.
bool reaches_product(const model::Scope& scope, const std::string& tensor) {
  const auto moves = [](const onnx::NodeProto& node) { return only_moves(node) || model::is_standard(node, "Concat"); };
  return std::ranges::any_of(readers_behind(scope, tensor, moves), [](const onnx::NodeProto* node) {
    return is_product(*node) || !model::is_standard(node->domain());
  });
}

/// The scale and the zero point of a QuantizeLinear or a DequantizeLinear.
class Parameters {
 public:
  Parameters(Round& round, size_t index) : site(round.site(index)) {
    const bool quantizes = site.node->op_type() == "QuantizeLinear";
    element = (quantizes ? site.output(0) : site.input(0)).type.element();
    levels = levels_of(element).value();
    scales = round.constants.of_input(index, 1);
    if (!model::has_input(*site.node, 2)) {
      zero_points = model::Array::zeros(Proto::FLOAT, scales ? scales->extents : model::Extents());
    } else if (const auto stored = round.graph.constant(index, site.node->input(2))) {
      zero_points = unpacked(round.constants.read(*stored));
    } else if (const auto& computed = round.constants.of_input(index, 2)) {
      zero_points = unpacked(*computed);
    }
    const int64_t given = model::int_attribute(*site.node, "axis", 1);
    rank_ = site.input(0).type.rank().value_or(0);
    axis = given < 0 ? given + rank_ : given;
    block = model::int_attribute(*site.node, "block_size", 0);
  }

  const model::Site& site;
  model::Element element;
  Levels levels = {};
  std::optional<model::Array> scales;
  std::optional<model::Array> zero_points;  ///< As float32
  int64_t axis;
  int64_t block;

  bool is_per_tensor() const { return model::volume(site.input(1).type.extents()) == 1 && block == 0; }
  bool is_usable() const { return is_per_tensor() || (axis >= 0 && axis < rank_); }
  bool is_8_bit() const { return element == Proto::INT8 || element == Proto::UINT8; }
  bool is_constant() const {
    return scales && zero_points && all_are(*scales, [](double scale) { return scale > 0; });
  }
  bool is_symmetric() const {
    return is_constant() && all_are(*zero_points, [&](double zero) { return zero == levels.middle(); });
  }

  bool operator==(const Parameters& other) const {
    return element == other.element && is_constant() && other.is_constant() && scales->bytes == other.scales->bytes &&
           zero_points->bytes == other.zero_points->bytes &&
           (is_per_tensor() || (axis == other.axis && block == other.block));
  }

  /// Shapes scales or zero points so that they broadcast with `x`.
  Value spread(const Value& values, const Value& x) const {
    if (is_per_tensor()) {
      return site.input(1).type.rank() == 0 ? values : reshape(values, std::vector<int64_t>());
    }
    if (block > 0) {
      return gather(values, range(length_of(x, axis)) / static_cast<double>(block), axis);
    }
    std::vector<int64_t> extents(rank_ - axis, 1);
    extents[0] = -1;
    return reshape(values, extents);
  }

  model::Attributes attributes() const {
    model::Attributes own = model::attributes_among(*site.node, "block_size");
    if (!is_per_tensor()) {
      own.push_back(attribute("axis", axis));
    }
    return own;
  }

 private:
  int64_t rank_;
};

class Quantization {
 public:
  explicit Quantization(Round& round) : round_(round), graph_(round.graph) {}

  void rewrite(size_t index) {
    const model::Site& site = round_.site(index);
    const bool quantizes = site.node->op_type() == "QuantizeLinear";
    if (!levels_of((quantizes ? site.output(0) : site.input(0)).type.element())) {
      return;
    }
    const Parameters parameters(round_, index);
    if (!parameters.is_usable()) {
      return;
    }
    Writer writer = graph_.writer(index);
    index_ = index;
    writer_ = &writer;
    keeps_integers_ = true;
    if (quantizes) {
      round_.replace(index, writer, {cast(quantize(parameters), parameters.element)}, "to arithmetic on reals");
      return;
    }
    const Value result = cast(dequantize(site.node->input(0), parameters), site.output(0).type.element());
    const char* how = round_.planning.options.requantizes ? "to symmetric quantization" : "to signed integers";
    if (!keeps_integers_) {
      round_.planning.unquantized.insert(site.node->output(0));
      how = parameters.element == Proto::INT32 ? "to a real constant" : "to the same values, computed on reals";
    }
    round_.replace(index, writer, {result}, how);
  }

  /// The site that makes a tensor which the node at `index` reads.
  std::optional<size_t> producer_of(size_t index, const std::string& name) const {
    for (const model::Scope* scope = round_.site(index).scope; scope != nullptr; scope = scope->outer) {
      if (const std::optional<size_t> producer = scope->producer(name)) {
        return producer;
      }
    }
    return std::nullopt;
  }

 private:
  const model::Site& site() const { return round_.site(index_); }
  Value value(const std::string& name) const { return value_of(*writer_, site(), name); }

  /// A tensor of integers as float32. A definition's own Cast to those is passed over.
  Value as_reals(const std::string& name) const {
    const std::optional<size_t> producer = producer_of(index_, name);
    if (producer && graph_.is_added(round_.site(*producer).id)) {
      const model::Site& source = round_.site(*producer);
      if (model::is_standard(*source.node, "Cast") && source.input(0).type.element() == Proto::FLOAT) {
        return value(source.node->input(0));
      }
      if (model::is_standard(*source.node, "Expand Reshape")) {
        return writer_->op(source.node->op_type(), {as_reals(source.node->input(0)), value(source.node->input(1))});
      }
    }
    return cast(value(name), Proto::FLOAT);
  }

  Value scale_for(const Parameters& parameters, const Value& x) const {
    return parameters.spread(cast(value(parameters.site.node->input(1)), Proto::FLOAT), x);
  }

  Value zero_point_for(const Parameters& parameters, const Value& x) const {
    if (!model::has_input(*parameters.site.node, 2)) {
      return writer_->scalar(0, Proto::FLOAT);
    }
    return parameters.spread(
        parameters.zero_points ? writer_->constant(*parameters.zero_points) : as_reals(parameters.site.node->input(2)),
        x);
  }

  /// The integers that a QuantizeLinear gives, as float32.
  Value quantize(const Parameters& parameters) const {
    const Value x = cast(value(parameters.site.node->input(0)), Proto::FLOAT);
    const Value shifted = unary("Round", x / scale_for(parameters, x)) + zero_point_for(parameters, x);
    return writer_->op("Clip", {shifted, x.like(parameters.levels.lowest), x.like(parameters.levels.highest)});
  }

  Value from_levels(const Value& levels, const Parameters& parameters) {
    keeps_integers_ = false;
    return (levels - zero_point_for(parameters, levels)) * scale_for(parameters, levels);
  }

  Value signed_dequantize(const Value& integers, const model::Array& scales, const Parameters& parameters) const {
    const Value zeros =
        integers.element == Proto::INT8 ? writer_->constant(model::Array::zeros(Proto::INT8, scales.extents)) : Value();
    return writer_->op("DequantizeLinear", {integers, writer_->constant(scales), zeros}, parameters.attributes(),
                       scales.element);
  }

  Value signed_pair(const Value& x, const model::Array& scales, const Parameters& parameters) const {
    const Values operands = {x, writer_->constant(scales),
                             writer_->constant(model::Array::zeros(Proto::INT8, scales.extents))};
    return signed_dequantize(writer_->op("QuantizeLinear", operands, parameters.attributes(), Proto::INT8), scales,
                             parameters);
  }

  bool requantizes(const Parameters& parameters) const {
    return round_.planning.options.requantizes && parameters.is_8_bit() && parameters.is_constant() &&
           parameters.block == 0;
  }

  /// The scales at which signed integers cover the same range.
  static model::Array symmetric_scales(const Parameters& parameters) {
    model::Array scales = *parameters.scales;
    for (int64_t index = 0; index < scales.size() && !parameters.is_symmetric(); ++index) {
      const double zero = parameters.zero_points->get(std::min(index, parameters.zero_points->size() - 1));
      const double reach = std::max(parameters.levels.highest - zero, zero - parameters.levels.lowest);
      scales.set(index, scales.get(index) * reach / kLargestInt8);
    }
    return scales;
  }

  /// Whether the tensor only moves or averages values that were dequantized with the lowest zero point.
  bool is_rectified(const std::string& name) const {
    const std::optional<size_t> producer = producer_of(index_, name);
    if (!producer) {
      return false;
    }
    const onnx::NodeProto& node = *round_.site(*producer).node;
    if (model::is_standard(node, "DequantizeLinear") && levels_of(round_.site(*producer).input(0).type.element())) {
      const Parameters own(round_, *producer);
      return own.is_constant() && all_are(*own.zero_points, [&](double zero) { return zero == own.levels.lowest; });
    }
    return (only_moves(node) || model::is_standard(node, "AveragePool GlobalAveragePool")) &&
           is_rectified(node.input(0));
  }

  /// Quantizers leave out a Relu or a Clip that saturation does anyway, so a lopsided range keeps its bounds.
  Value within_range(const Value& x, const Parameters& parameters) const {
    const double below = parameters.zero_points->get(0) - parameters.levels.lowest;
    const double above = parameters.levels.highest - parameters.zero_points->get(0);
    if (!parameters.is_per_tensor() || 2 * std::min(below, above) > std::max(below, above)) {
      return x;
    }
    const double scale = parameters.scales->get(0);
    if (below == 0) {
      return is_rectified(x.name) ? x : unary("Relu", x);
    }
    return writer_->op("Clip", {x, x.like(-below * scale), x.like(above * scale)});
  }

  Value dequantize_weights(const onnx::TensorProto& stored, const Parameters& parameters) {
    constexpr int64_t kMostFolded = 1 << 22;
    const model::Extents extents = model::extents_of(stored);
    const bool is_4_bit = parameters.element == Proto::INT4 || parameters.element == Proto::UINT4;
    const bool has_form = is_4_bit ? parameters.block > 0 && parameters.axis + 2 >= std::ssize(extents) &&
                                         extents.back() % 2 == 0 && !round_.target().is_legacy()
                                   : parameters.is_8_bit() && parameters.block == 0;
    const auto signed_weights = [&] {
      const model::Element element = is_4_bit ? Proto::INT4 : Proto::INT8;
      return writer_->constant(
          parameters.levels.lowest < 0 ? stored : model::made_signed(stored, element, extents, graph_.model().path));
    };
    if (has_form && parameters.is_symmetric()) {
      return signed_dequantize(signed_weights(), *parameters.scales, parameters);
    }
    if (has_form && parameters.is_constant() && !requantizes(parameters) && model::volume(extents) > kMostFolded) {
      keeps_integers_ = false;  // The weights stay small, and TensorRT adds the offset while it builds.
      const Value centred = signed_dequantize(signed_weights(), *parameters.scales, parameters);
      const Value offsets =
          (zero_point_for(parameters, centred) - parameters.levels.middle()) * scale_for(parameters, centred);
      return centred - cast(offsets, centred.element);
    }
    model::Array reals = unpacked(round_.constants.read(stored));
    if (!parameters.scales || !parameters.zero_points) {
      return from_levels(writer_->constant(reals), parameters);
    }
    const model::Array scales = requantizes(parameters) ? symmetric_scales(parameters) : *parameters.scales;
    const int64_t inner =
        parameters.is_per_tensor() ? 1 : model::volume({extents.begin() + parameters.axis + 1, extents.end()});
    const int64_t length = parameters.is_per_tensor() ? 1 : extents[parameters.axis];
    for (int64_t index = 0; index < reals.size(); ++index) {
      int64_t own = index / inner % length;
      if (parameters.block > 0) {
        own = (index / inner / length * scales.extents.at(parameters.axis) + own / parameters.block) * inner +
              index % inner;
      }
      own = std::min(own, scales.size() - 1);
      const double real =
          (reals.get(index) - parameters.zero_points->get(std::min(own, parameters.zero_points->size() - 1))) *
          parameters.scales->get(own);
      reals.set(index, requantizes(parameters) ? std::nearbyint(real / scales.get(own)) : real);
    }
    keeps_integers_ = keeps_integers_ && requantizes(parameters);
    return requantizes(parameters)
               ? signed_dequantize(writer_->constant(reals.converted(Proto::INT8)), scales, parameters)
               : writer_->constant(reals.converted(scales.element));
  }

  /// The node that moves the integers moves their real values instead.
  Value dequantize_moved(const onnx::NodeProto& mover, const std::string& name, const Parameters& parameters) {
    Values operands;
    for (int input = 0; input < mover.input_size(); ++input) {
      const bool is_data = input == 0 || mover.op_type() == "Concat";
      operands.push_back(is_data ? dequantize(mover.input(input), parameters) : value(mover.input(input)));
    }
    const Value moved =
        writer_
            ->ops(mover.op_type(), mover.output_size(), operands, {mover.attribute().begin(), mover.attribute().end()})
            .at(std::ranges::find(mover.output(), name) - mover.output().begin());
    return keeps_integers_ && parameters.is_8_bit() ? signed_pair(moved, symmetric_scales(parameters), parameters)
                                                    : moved;
  }

  /// What a DequantizeLinear with those parameters gives for the tensor.
  Value dequantize(const std::string& name, const Parameters& parameters) {
    if (const std::optional<onnx::TensorProto> stored = graph_.constant(index_, name)) {
      return dequantize_weights(*stored, parameters);
    }
    const std::optional<size_t> producer = producer_of(index_, name);
    const onnx::NodeProto* source = producer ? round_.site(*producer).node : nullptr;
    if (source != nullptr && model::is_standard(*source, "QuantizeLinear")) {
      if (const Parameters before(round_, *producer); before.is_usable()) {
        const Value x = value(source->input(0));
        const bool is_pair = before == parameters && parameters.is_8_bit() && parameters.block == 0 &&
                             x.element == parameters.scales->element;
        const bool has_layers = round_.target().has_int8_vectors() || site().input(0).type.rank().value_or(2) >= 2;
        if (is_pair && has_layers && (parameters.is_symmetric() || requantizes(parameters))) {
          return signed_pair(parameters.is_symmetric() ? x : within_range(x, parameters), symmetric_scales(parameters),
                             parameters);
        }
        return from_levels(quantize(before), parameters);
      }
    }
    if (source != nullptr && (only_moves(*source) || model::is_standard(*source, "Concat")) &&
        parameters.is_per_tensor() && parameters.is_constant()) {
      return dequantize_moved(*source, name, parameters);
    }
    Value reals = from_levels(as_reals(name), parameters);
    if (!parameters.is_8_bit() || parameters.block > 0 || !(parameters.is_symmetric() || requantizes(parameters))) {
      return reals;
    }
    if (!reaches_product(*site().scope, site().node->output(0))) {
      return reals;  // Quantizing them again only serves a layer that runs in int8.
    }
    keeps_integers_ = true;
    return signed_pair(cast(reals, parameters.scales->element), symmetric_scales(parameters), parameters);
  }

  Round& round_;
  model::Graph& graph_;
  size_t index_ = 0;
  Writer* writer_ = nullptr;
  bool keeps_integers_ = true;  ///< Whether the result so far is that of a DequantizeLinear
};

/// Whether the tensor, behind any nodes that move it, was dequantized and still is. Nothing if it never was.
std::optional<bool> stays_quantized(const Planning& planning, const model::Site& site, int input) {
  for (std::string name = site.node->input(input);;) {
    const onnx::NodeProto* source = site.scope->find(name).producer;
    if (planning.unquantized.contains(name) || (source != nullptr && source->op_type() == "DequantizeLinear")) {
      return !planning.unquantized.contains(name);
    }
    if (source == nullptr || !only_moves(*source)) {
      return std::nullopt;
    }
    name = source->input(0);
  }
}

}  // namespace

model::Array unpacked(const model::Array& integers) {
  if (model::size_of(integers.element) > 0) {
    return integers.converted(Proto::FLOAT);
  }
  model::Array reals = model::Array::zeros(Proto::FLOAT, integers.extents);
  for (int64_t index = 0; index < reals.size(); ++index) {
    const int nibble = (static_cast<uint8_t>(integers.bytes.at(index / 2)) >> (index % 2 * 4)) & 15;
    reals.set(index, integers.element == Proto::INT4 && nibble > 7 ? nibble - 16 : nibble);
  }
  return reals;
}

void rewrite_quantization(Round& round) {
  if (!round.can_write()) {
    return;
  }
  Quantization quantization(round);
  for (size_t index = 0; index < round.graph.size(); ++index) {
    const model::Site& site = round.site(index);
    if (!model::is_standard(*site.node, "DequantizeLinear") || round.planning.options.selection.has(*site.node)) {
      continue;
    }
    // TensorRT moves no plain int8 between its quantized layers.
    const onnx::NodeProto* source = site.input(0).producer;
    const bool reads_moved = round.graph.is_added(site.id) && source != nullptr && !site.input(0).is_constant &&
                             only_moves(*source) && model::volume(site.input(1).type.extents()) == 1;
    if (round.open(index) != nullptr || reads_moved) {
      quantization.rewrite(index);
    }
  }
  // What is left of QuantizeLinear gives integers that the model itself reads.
  const auto is_cast = [&](size_t reader) { return model::is_standard(*round.site(reader).node, "Cast"); };
  const bool has_pairs = round.has_changed();
  for (size_t index = 0; index < round.graph.size() && !has_pairs; ++index) {
    const model::Site& site = round.site(index);
    if (model::is_standard(*site.node, "QuantizeLinear") && round.open(index) != nullptr &&
        model::size_of(site.output(0).type.element()) == 1 &&
        std::ranges::all_of(site.scope->readers(site.node->output(0)), is_cast)) {
      quantization.rewrite(index);
    }
  }
}

QuantizedLayers count_quantized_layers(const Planning& planning) {
  QuantizedLayers layers;
  for (const model::Site& site : planning.graph.sites()) {
    if (is_product(*site.node) && site.node->input_size() >= 2) {
      const std::optional<bool> data = stays_quantized(planning, site, 0);
      const std::optional<bool> weights = stays_quantized(planning, site, 1);
      if (data && weights) {
        ++(*data && *weights ? layers.kept : layers.lost);
      }
    }
  }
  return layers;
}

}  // namespace plugsmith::plan
