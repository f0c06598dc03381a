#include "operator/port.h"

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace plugsmith::op {

model::Array Port::decode(model::Array carried) const {
  if (encoding == Encoding::kPacked) {
    const model::Extents extents = declared().extents();
    carried.bytes.resize(std::min(carried.bytes.size(), model::volume(extents) * model::size_of(element())));
    return {element(), extents, std::move(carried.bytes)};
  }
  return carried.element == element() ? std::move(carried) : carried.converted(element());
}

model::Element carrier_of(model::Element element, bool has_int64) {
  using Proto = onnx::TensorProto;
  switch (element) {
    case Proto::INT8:
    case Proto::UINT8:  // TensorRT casts uint8 only to floats, and release 8 has float16 only if all layers may use it.
      return has_int64 ? Proto::FLOAT16 : Proto::FLOAT;
    case Proto::BOOL:
    case Proto::INT16:
    case Proto::UINT16: return Proto::INT32;
    case Proto::UINT32:
    case Proto::UINT64:
    case Proto::INT64: return has_int64 ? Proto::INT64 : Proto::INT32;
    case Proto::DOUBLE: return Proto::FLOAT;
    default: return element;
  }
}

model::Element written_carrier_of(model::Element element, bool has_int64) {
  if (element == onnx::TensorProto::INT8) {
    return element;
  }
  return carrier_of(element, has_int64 || element == onnx::TensorProto::UINT8);
}

model::Array as_extents(const model::Array& values) {
  model::Extents extents = values.integers();
  extents.insert(extents.begin(), 0);
  return model::Array::zeros(onnx::TensorProto::INT32, extents);
}

std::string text_of(const Port& port) {
  constexpr std::array kEncodings = {"", ", packed", ", a shape", ", as extents", ", a count", ", a placeholder"};
  std::string text =
      fmt::format("{} {}{}", port.tensor.empty() ? "(new)" : quote(port.tensor), model::name_of(port.element()),
                  port.declared().rank() ? model::text_of(port.declared().extents()) : "");
  if (port.carrier != port.element()) {
    text += " as " + model::name_of(port.carrier);
  }
  text += kEncodings.at(static_cast<size_t>(port.encoding));
  if (port.formats != std::vector{Format::kLinear}) {
    text += ", formats";
    for (const Format format : port.formats) {
      text += fmt::format(" {}", static_cast<int>(format));
    }
  }
  text += port.is_quantized ? ", quantized" : "";
  return text;
}

}  // namespace plugsmith::op
