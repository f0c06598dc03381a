#include "plan/combinations.h"

#include "plan/neighbours.h"
#include "plan/precision/hazards.h"
#include "plan/rewrites/rewrites.h"
#include "plugsmith/tensorrt/combinations.h"

namespace plugsmith::plan {
namespace {

/// Linear unless it has whole vectors of channels. Padded ones are left alone, since some releases show them at run
/// time.
Format channel_last_format(const op::Port& port) {
  const model::Extents extents = port.declared().extents();
  if ((extents.size() != 4 && extents.size() != 5) || extents[1] <= 0 || extents[1] % tensorrt::kChannelVector != 0) {
    return Format::kLinear;
  }
  return extents.size() == 4 ? tensorrt::kHwc8 : tensorrt::kDhwc8;
}

/// The ports whose tensors are a convolution's activations, or the places of an unpooling, which go with such.
template <class HasPorts>
std::vector<op::Port*> ports_at_convolutions(HasPorts& owner, const model::Scope& scope) {
  std::vector<op::Port*> ports;
  for (std::vector<op::Port>* list : {&owner.inputs, &owner.outputs}) {
    const auto meets_convolution = list == &owner.inputs ? follows_convolution : precedes_convolution;
    for (op::Port& port : *list) {
      if (port.encoding == op::Encoding::kPlain && model::is_float(port.element()) && !port.is_converted() &&
          !scope.find(port.tensor).is_constant &&
          (meets_convolution(scope, port.tensor) || holds_places_of_maxima(scope.find(port.tensor)))) {
        ports.push_back(&port);
      }
    }
  }
  return ports;
}

}  // namespace

Combinations::Combinations(const model::Graph& graph, const op::Operators& operators, const Options& options)
    : builder_lowers_(options.builder_lowers) {
  if (!builder_lowers_) {
    return;
  }
  for (const auto& [site, hazard] : hazards_of_conversion(graph, operators, onnx::TensorProto::FLOAT16)) {
    kept_in_float32_.insert(graph.node(site).output().begin(), graph.node(site).output().end());
  }
  for (const model::Site& site : graph.sites()) {
    for (const int input : coordinate_inputs(site, operators)) {
      kept_in_float32_.insert(site.node->input(input));
    }
  }
}

bool Combinations::may_be_half(const op::Port& port) const {
  return builder_lowers_ && port.carrier == onnx::TensorProto::FLOAT && !kept_in_float32_.contains(port.tensor);
}

void Combinations::offer(const op::Tuned& tuned, const model::Scope& scope, PluginCall& call) const {
  const std::vector<op::Port*> paying = ports_at_convolutions(call.boundary, scope);
  const std::vector<op::Port>& inputs = call.boundary.inputs;
  const std::vector<op::Port>& outputs = call.boundary.outputs;
  for (const Signature& signature : tuned.optional_signatures()) {
    bool fits = true;
    bool pays = false;
    for (size_t position = 0; position < inputs.size() + outputs.size(); ++position) {
      const op::Port& port = position < inputs.size() ? inputs[position] : outputs[position - inputs.size()];
      const model::Element element = model::element_of(signature.type_at(position));
      const bool is_lowered = builder_lowers_ && port.carrier == onnx::TensorProto::FLOAT;  // As in its own signatures
      fits &= element == port.carrier || (is_lowered && element == onnx::TensorProto::FLOAT16);
      if (signature.format_at(position) != Format::kLinear) {
        fits &= signature.format_at(position) == channel_last_format(port);
        pays |= std::ranges::count(paying, &port) > 0;
      }
    }
    if (fits && pays) {
      call.combinations.push_back(tensorrt::combination_of(signature));
    }
  }
}

std::vector<compiler::Region> Combinations::alternatives(const compiler::Region& region,
                                                         const model::Scope& scope) const {
  compiler::Region changed = region;
  std::vector<op::Port*> ports = ports_at_convolutions(changed, scope);
  std::vector<compiler::Region> found;

  // An output's type follows from those of the inputs, so one of them has to change too.
  const auto is_halved = [&](const op::Port& port) {
    return may_be_half(port) && std::ranges::count(ports, &port) > 0;
  };
  if (std::ranges::any_of(changed.inputs, is_halved)) {
    for (op::Port* port : ports) {
      port->carrier = may_be_half(*port) ? onnx::TensorProto::FLOAT16 : port->carrier;
    }
    found.push_back(changed);
  }

  std::erase_if(ports, [](const op::Port* port) {
    return model::size_of(port->carrier) != 2 || channel_last_format(*port) == Format::kLinear;
  });
  for (op::Port* port : ports) {
    port->formats = {channel_last_format(*port)};
  }
  if (!ports.empty()) {
    found.push_back(changed);
  }
  return found;
}

}  // namespace plugsmith::plan
