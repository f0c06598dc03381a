// What crosses a plugin's boundary, and in what form.
#pragma once

#include <string>
#include <vector>

#include "model/type.h"
#include "plugsmith/tensor.h"

namespace plugsmith::op {

enum class Encoding {
  kPlain,        ///< The tensor's values, converted to the carrier
  kPacked,       ///< A constant's bytes as they are, in a 1-D tensor of the carrier
  kShape,        ///< A shape input, whose values TensorRT gives to the shape rule
  kExtents,      ///< An empty tensor, whose extents after the first are the values
  kCount,        ///< A size tensor: the length of a data-dependent axis
  kPlaceholder,  ///< An input that nothing reads
};

/// One input or output of a plugin.
struct Port {
  std::string tensor;      ///< The model's name for it. An output that the model lacks has none.
  onnx::TypeProto type;    ///< What is known of it in the model
  model::Element carrier;  ///< The element type that the plugin sees
  Encoding encoding = Encoding::kPlain;
  std::vector<Format> formats = {Format::kLinear};  ///< The layouts that the plugin accepts
  bool is_quantized = false;  ///< Whether it lies between a QuantizeLinear and a DequantizeLinear, where int8 may cross

  model::Type declared() const { return model::Type(&type); }
  model::Element element() const { return declared().element(); }

  /// Whether the values are converted on their way.
  bool is_converted() const { return encoding == Encoding::kPlain && carrier != element(); }

  /// The model's values, from those that the plugin sees.
  model::Array decode(model::Array carried) const;
};

inline void keep_quantized(Port& port) {
  port.is_quantized = true;
  port.carrier = onnx::TensorProto::INT8;
}

struct Boundary {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool is_data_dependent = false;  ///< An output has an extent that only `enqueue` finds.
};

/// The type in which a generated plugin takes or gives an element. Only float64 loses values by it, and on a target
/// without int64, whatever would cross as that.
model::Element carrier_of(model::Element element, bool has_int64 = true);

/// The same for a kernel that a person wrote, which has one type for bytes on every target.
model::Element written_carrier_of(model::Element element, bool has_int64 = true);

/// The values of a shape input, encoded as Encoding::kExtents.
model::Array as_extents(const model::Array& values);

/// Such as: "mask" bool[2,-1] as int32.
std::string text_of(const Port& port);

}  // namespace plugsmith::op
