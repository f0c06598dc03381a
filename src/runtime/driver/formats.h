// Tensors as a plugin sees them, TensorRT's layouts for them, and finding a combination that a plugin accepts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/pieces.h"
#include "runtime/driver/plugin.h"

namespace plugsmith::runtime {

struct TensorSpec {
  DataType type;
  std::vector<int64_t> extents;
  uint32_t fixed_axes = 0;  ///< A bit for each extent that TensorRT shows as a constant while it builds
  abi::Format format = abi::Format::kLinear;
  std::map<int, int> size_outputs = {};  ///< By data-dependent axis, whose extent is a bound: the output with its value
  int aliased_input = -1;

  /// With the layout's padding.
  size_t bytes() const;
};

/// "float16", or "float16:HWC8".
std::string text_of(DataType type, abi::Format format);

/// From row-major bytes to the tensor's layout, and back.
ReadPart in_layout(const TensorSpec& tensor, ReadPart linear);
std::string from_layout(const TensorSpec& tensor, const std::string& packed);

/// Gives each tensor a layout in which the plugin takes its type: that in `wanted`, or else the linear one where it
/// can. Says whether it could.
bool choose_layouts(Plugin& plugin, Descs<abi::DynamicTensorDesc>& tensors, const std::vector<abi::Format>& wanted);

/// For when it could not: what was asked, and the nearest that it accepts.
std::string explain_refusal(Plugin& plugin, Descs<abi::DynamicTensorDesc> tensors);

}  // namespace plugsmith::runtime
