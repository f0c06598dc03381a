#include "plan/combinations.h"

#include "plan/neighbours.h"
#include "plan/precision/hazards.h"
#include "plan/rewrites/rewrites.h"
#include "target/verdict.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;
using Ports = std::vector<op::Port*>;

/// Linear unless it is an image or a volume whose channels are known.
Format channel_last_format(const op::Port& port, model::Element carrier) {
  const model::Extents extents = port.declared().extents();
  if ((extents.size() != 4 && extents.size() != 5) || extents[1] <= 0) {
    return Format::kLinear;
  }
  return tensorrt::channel_last_format(model::boundary_type(carrier).value(), static_cast<int>(extents.size()));
}

bool is_padded(const op::Port& port, Format format) {
  const int64_t channels = format == Format::kLinear ? 0 : port.declared().extents().at(1);
  return tensorrt::padded_channels(channels, format) != channels;
}

/// The ports of floating-point activations that come from a layer, or go to one. The places of an unpooling go with
/// such.
template <class HasPorts, class Test>
Ports ports_at(HasPorts& owner, const model::Scope& scope, Test follows, Test precedes) {
  Ports ports;
  for (std::vector<op::Port>* list : {&owner.inputs, &owner.outputs}) {
    const Test meets_layer = list == &owner.inputs ? follows : precedes;
    for (op::Port& port : *list) {
      if (port.encoding == op::Encoding::kPlain && model::is_float(port.element()) && !port.is_converted() &&
          !scope.find(port.tensor).is_constant &&
          (meets_layer(scope, port.tensor) || holds_places_of_maxima(scope.find(port.tensor)))) {
        ports.push_back(&port);
      }
    }
  }
  return ports;
}

/// Gives the region with channel-last ports at its convolutions, if it has any there. Beside 16-bit ports, those of
/// float32 hold coordinates and stay linear.
std::optional<compiler::Region> with_channels_last(compiler::Region region, const Ports& at_convolutions) {
  const auto has_16_bits = [](const op::Port& port) { return model::size_of(port.carrier) == 2; };
  const bool is_narrow = std::ranges::any_of(region.inputs, has_16_bits);
  bool has_changed = false;
  for (std::vector<op::Port>* list : {&region.inputs, &region.outputs}) {
    for (op::Port& port : *list) {
      if (std::ranges::count(at_convolutions, port.tensor, &op::Port::tensor) > 0 &&
          (has_16_bits(port) || !is_narrow)) {
        port.formats = {channel_last_format(port, port.carrier)};
        has_changed |= port.formats.front() != Format::kLinear;
        region.pads_channels |= is_padded(port, port.formats.front());
      }
    }
  }
  return has_changed ? std::optional(std::move(region)) : std::nullopt;
}

}  // namespace

Combinations::Combinations(const model::Graph& graph, const op::Operators& operators, const Options& options)
    : builder_lowers_(options.builder_lowers) {
  if (builder_lowers_ || (options.all_variants && options.target.lacks({11, 0}))) {
    lowered_types_.push_back(Proto::FLOAT16);
  }
  if (lowered_types_.empty()) {
    return;
  }
  if (options.target.has_bfloat16_plugins()) {
    lowered_types_.push_back(Proto::BFLOAT16);
  }
  const Hazards hazards = hazards_of_conversion(graph, operators, Proto::FLOAT16);
  for (size_t index = 0; index < graph.size(); ++index) {
    const model::Site& site = graph.sites()[index];
    const bool is_layer = is_product(*site.node);
    if ((hazards.contains(index) && !is_layer) || target::is_held_to_float32(*site.node)) {
      kept_in_float32_.insert(site.node->output().begin(), site.node->output().end());
    }
    for (const int input : coordinate_inputs(site, operators)) {
      kept_in_float32_.insert(site.node->input(input));
    }
  }
}

void Combinations::offer(const op::Tuned& tuned, const model::Scope& scope, PluginCall& call) const {
  const Ports paying = ports_at(call.boundary, scope, follows_convolution, precedes_convolution);
  const std::vector<op::Port>& inputs = call.boundary.inputs;
  const std::vector<op::Port>& outputs = call.boundary.outputs;
  for (const Signature& signature : tuned.optional_signatures()) {
    bool fits = true;
    bool pays = false;
    for (size_t position = 0; fits && position < inputs.size() + outputs.size(); ++position) {
      const op::Port& port = position < inputs.size() ? inputs[position] : outputs[position - inputs.size()];
      const model::Element element = model::element_of(signature.type_at(position));
      const Format format = signature.format_at(position);
      const bool is_lowered = port.carrier == Proto::FLOAT && std::ranges::count(lowered_types_, element) > 0;
      fits = element == port.carrier || is_lowered;
      if (format == Format::kLinear) {
        continue;
      }
      const bool is_at_convolution = std::ranges::count(paying, &port) > 0;
      const bool is_data = position == 0 || position == inputs.size();
      fits = fits && format == channel_last_format(port, element) && !(builder_lowers_ && element == Proto::FLOAT) &&
             tuned.takes_channels(position, port.declared().extents()[1], format) && (is_data || is_at_convolution);
      pays |= is_at_convolution;
    }
    if (fits && pays) {
      call.combinations.push_back(tensorrt::combination_of(signature));
    }
  }
}

/// An output's type follows from those of the inputs, so one of them has to change too.
std::optional<compiler::Region> Combinations::lowered(compiler::Region region, const model::Scope& scope,
                                                      model::Element element) const {
  for (op::Port* port : ports_at(region, scope, follows_layer, precedes_layer)) {
    if (port->carrier == Proto::FLOAT && !kept_in_float32_.contains(port->tensor)) {
      port->carrier = element;
    }
  }
  const auto is_lowered = [](const op::Port& port) { return port.element() == Proto::FLOAT && port.is_converted(); };
  return std::ranges::any_of(region.inputs, is_lowered) ? std::optional(std::move(region)) : std::nullopt;
}

std::vector<compiler::Region> Combinations::alternatives(compiler::Region region, const model::Scope& scope) const {
  std::vector<compiler::Region> found;
  for (const model::Element element : lowered_types_) {
    if (std::optional<compiler::Region> narrow = lowered(region, scope, element)) {
      found.push_back(std::move(*narrow));
    }
  }
  std::vector<compiler::Region> linear = found;
  if (!builder_lowers_ || std::ranges::count(region.inputs, Proto::FLOAT16, &op::Port::carrier) > 0) {
    linear.push_back(region);
  }
  const Ports at_convolutions = ports_at(region, scope, follows_convolution, precedes_convolution);
  for (const compiler::Region& typed : linear) {
    if (std::optional<compiler::Region> moved = with_channels_last(typed, at_convolutions)) {
      found.push_back(std::move(*moved));
    }
  }
  return found;
}

}  // namespace plugsmith::plan
