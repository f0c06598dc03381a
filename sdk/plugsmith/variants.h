// The types and layouts that the tuned kernels are compiled for. In an output folder, `build` has switched off those
// that the model does not reach, and left out their source files.
#pragma once

#include <vector>

#include "plugsmith/scalar.h"
#include "plugsmith/status.h"

namespace plugsmith {

constexpr bool kHasFloat32 = true;
constexpr bool kHasFloat16 = true;
constexpr bool kHasBfloat16 = true;
constexpr bool kHasChannelLast = true;

inline Status missing_variant(const char* what) {
  return Status::error("this library has no kernel for that ", what, "; build it again with --all-variants");
}

inline std::vector<DataType> compiled_types() {
  std::vector<DataType> types;
  for (const auto& [type, is_compiled] :
       {std::pair(DataType::kFloat32, kHasFloat32), std::pair(DataType::kFloat16, kHasFloat16),
        std::pair(DataType::kBFloat16, kHasBfloat16)}) {
    if (is_compiled) {
      types.push_back(type);
    }
  }
  return types;
}

/// As with_float_type, but `function` is instantiated only for those.
template <class Function>
Status with_compiled_type(DataType type, Function&& function) {
  return with_float_type(type, [&](auto element) {
    using T = decltype(element);
    if constexpr (std::is_same_v<T, float> ? kHasFloat32 : std::is_same_v<T, Half> ? kHasFloat16 : kHasBfloat16) {
      return function(element);
    } else {
      return missing_variant("type");
    }
  });
}

}  // namespace plugsmith
