// An operator's optional signatures, which TensorRT is offered only where a node asks for them. They suit a plugin
// between convolutions, whose tensors TensorRT would otherwise reformat.
#pragma once

#include <string>

#include "plugsmith/operator.h"
#include "plugsmith/tensorrt/layouts.h"

namespace plugsmith::tensorrt {

/// The field that asks for them: their `combination_of`, joined by commas.
constexpr const char* kCombinationsField = "plugsmith_combinations";

/// The layouts of 16-bit convolutions, in 4-D and 5-D. Optional signatures have them only for whole vectors of
/// channels.
constexpr Format kHwc8{2};
constexpr Format kDhwc8{6};
constexpr int kChannelVector = 8;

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

/// The signatures whose first input has 16 bits, with that and the first output in `format`.
inline std::vector<Signature> with_channels_last(const std::vector<Signature>& signatures, Format format) {
  std::vector<Signature> changed;
  for (Signature signature : signatures) {
    signature.formats.assign(signature.inputs.size() + 1, Format::kLinear);
    signature.formats.front() = signature.formats.back() = format;
    if (size_of(signature.inputs[0]) == 2) {
      changed.push_back(std::move(signature));
    }
  }
  return changed;
}

}  // namespace plugsmith::tensorrt
