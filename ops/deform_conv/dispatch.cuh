// Chooses a convolution's tiles. A sample costs as much as multiplying it by some 200 outputs, so tiles are as high as
// the outputs and the shared memory allow.
#pragma once

#include "deform_conv/prepare.cuh"
#include "deform_conv/product.cuh"
#include "deform_conv/strips.cuh"

namespace plugsmith::deform_conv {

/// The tilings for each type, chosen on an H100. Floats have two accumulators, and no room for the highest.
template <class T>
struct Tiles {
  using High = Tiling<256, 128, 256, 1>;
  using Middle = Tiling<128, 64, 256, 2>;
  using Low = Tiling<64, 64, 128, 4>;
};

template <>
struct Tiles<float> {
  using High = Tiling<128, 128, 256, 1>;
  using Middle = High;
  using Low = Tiling<64, 64, 256, 2>;
};

template <class T>
Status convolve(const Convolution& problem) {
  using High = typename Tiles<T>::High;
  using Middle = typename Tiles<T>::Middle;
  const Geometry geometry(problem, Layout(problem, sizeof(T)));
  const DeviceLimits device = device_limits();
  if constexpr (std::is_same_v<T, Half>) {
    if (suits_strips<256>(problem, geometry)) {
      return convolve_in_strips<256>(problem, geometry, device);
    }
    if (suits_strips<128>(problem, geometry)) {
      return convolve_in_strips<128>(problem, geometry, device);
    }
  }
  const auto suits = [&](int rows, size_t bytes) {
    return 2 * geometry.rows > rows && bytes <= static_cast<size_t>(device.shared_bytes);
  };
  const auto multiply = suits(High::kRows, shared_bytes<T, High>(geometry)) ? launch_product<T, High>
                        : suits(Middle::kRows, shared_bytes<T, Middle>(geometry))
                            ? launch_product<T, Middle>
                            : launch_product<T, typename Tiles<T>::Low>;
  PLUGSMITH_TRY(prepare<T>(problem, geometry));
  return multiply(problem, geometry, device);
}

}  // namespace plugsmith::deform_conv
