// An operator's optional signatures, which TensorRT is offered only where a node asks for them. They suit a plugin
// between convolutions, whose tensors TensorRT would otherwise reformat.
#pragma once

#include <string>

#include "plugsmith/operator.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::tensorrt {

/// The field that asks for them: their `combination_of`, joined by commas.
constexpr const char* kCombinationsField = "plugsmith_combinations";

/// The field beside it, with the channels of each input and output, or 0. Without it, they must be whole vectors.
constexpr const char* kChannelsField = "plugsmith_channels";

// The layouts of convolutions in 4-D and 5-D: for 16 bits, and for float32.
constexpr Format kHwc8{2};
constexpr Format kDhwc8{6};
constexpr Format kHwc{8};
constexpr Format kDhwc{12};

inline Format channel_last_format(DataType type, int rank) {
  if (size_of(type) == 2) {
    return rank == 4 ? kHwc8 : kDhwc8;
  }
  return rank == 4 ? kHwc : kDhwc;
}

inline int64_t padded_channels(int64_t channels, Format format) {
  const int vector = layout_of(format).vector;
  return (channels + vector - 1) / vector * vector;
}

/// As in a spec, such as "float16:HWC8+float32+float16:HWC8".
inline std::string combination_of(const Signature& signature) {
  std::string text;
  for (size_t position = 0; position < signature.inputs.size() + signature.outputs.size(); ++position) {
    text += (position > 0 ? "+" : "") + std::string(name_of(signature.type_at(position)));
    if (signature.format_at(position) != Format::kLinear) {
      text += ":" + std::string(layout_of(signature.format_at(position)).name);
    }
  }
  return text;
}

inline bool lists(const std::string& combinations, const Signature& signature) {
  return ("," + combinations + ",").find("," + combination_of(signature) + ",") != std::string::npos;
}

/// The signature with its first input and its first output channel-last.
inline Signature with_channels_last(Signature signature, int rank) {
  signature.formats.assign(signature.inputs.size() + 1, Format::kLinear);
  signature.formats.front() = signature.formats.back() = channel_last_format(signature.inputs[0], rank);
  return signature;
}

}  // namespace plugsmith::tensorrt
