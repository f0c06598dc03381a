#include "plan/limits.h"

#include "base/text.h"

namespace plugsmith::plan {
namespace {

using Proto = onnx::TensorProto;

/// Those that carry a tensor of the model by its values.
std::vector<op::Port> plain_ports(const op::Boundary& boundary) {
  std::vector<op::Port> ports = boundary.inputs;
  ports.insert(ports.end(), boundary.outputs.begin(), boundary.outputs.end());
  std::erase_if(ports,
                [](const op::Port& port) { return port.encoding != op::Encoding::kPlain || port.tensor.empty(); });
  return ports;
}

std::string missing_type(const op::Port& port, const target::Target& target) {
  const std::string name = quote(port.tensor);
  if (port.carrier == Proto::INT8 && !port.is_quantized && target.lacks({11, 0})) {
    return fmt::format(
        "{} is plain int8, which a plugin gets only by calibration before TensorRT 11.0; make it int32 in the model "
        "and the spec, or use --trt 11.0",
        name);
  }
  if (port.element() == Proto::INT8 && port.is_converted() && target.lacks({10, 0})) {
    return fmt::format("{} is plain int8, which TensorRT has only by calibration before 10.0; make it int32 or uint8",
                       name);
  }
  if (port.element() == Proto::BFLOAT16 && !target.has_bfloat16_plugins()) {
    return fmt::format("{} is bfloat16, which plugins lack before TensorRT 10.0; export it as float16", name);
  }
  if (port.element() == Proto::UINT8 && target.lacks({8, 5})) {
    return fmt::format("{} is uint8, which TensorRT lacks before 8.5; make it int32", name);
  }
  return "";
}

}  // namespace

std::string beyond_limits(const model::Site& site, const target::Target& target) {
  if (site.in_loop() && !target.has_plugins_in_loops()) {
    return "TensorRT builds no plugin inside a Loop or a Scan before 10.0; unroll the loop, or use --trt 10.0 or later";
  }
  return "";
}

std::string beyond_limits(const op::Boundary& boundary, const model::Site& site, const target::Target& target) {
  if (boundary.is_data_dependent && !target.has_size_tensors()) {
    return "the size of its output depends on the data, which no plugin's can before TensorRT 10.0; give it a fixed "
           "size and a count in the model";
  }
  if (boundary.is_data_dependent && site.in_subgraph()) {
    return "TensorRT allows no plugin with a data-dependent size inside If or Loop; move it out of the body";
  }
  if (std::ranges::count(boundary.inputs, op::Encoding::kShape, &op::Port::encoding) > 0 && target.lacks({10, 1})) {
    return "an input gives the size of its output, and TensorRT 10.0's parser passes no shape to a plugin; make that "
           "input a constant, or use --trt 10.1 or later";
  }
  std::string reason = beyond_limits(site, target);
  for (const op::Port& port : plain_ports(boundary)) {
    if (reason.empty()) {
      reason = missing_type(port, target);
    }
  }
  return reason;
}

std::string narrowing_caveat(const op::Boundary& boundary) {
  const std::vector<op::Port> ports = plain_ports(boundary);
  if (std::ranges::count(ports, Proto::DOUBLE, &op::Port::element) > 0) {
    return "it computes in float64, but TensorRT has no such tensors, so its inputs and outputs are rounded to float32";
  }
  const auto is_narrowed = [](const op::Port& port) {
    return port.carrier != Proto::INT64 && op::carrier_of(port.element()) == Proto::INT64;
  };
  return std::ranges::any_of(ports, is_narrowed) ? kNarrowedToInt32 : "";
}

}  // namespace plugsmith::plan
