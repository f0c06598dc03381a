// What the product reads, and how the offsets and the mask say where to sample.
#pragma once

#include "deform_conv/geometry.cuh"
#include "deform_conv/position.cuh"

namespace plugsmith::deform_conv {

/// The offsets or the mask, linear or channel-last.
template <class T>
struct Planes {
  const T* data;
  uint32_t count;  ///< In an image, with any padding
  uint32_t pixel_step;
  uint32_t plane_step;

  PLUGSMITH_DEVICE const T* at(int image, int pixel, int pixels) const {
    return data + (int64_t{image} * count * pixels + int64_t{pixel} * pixel_step);
  }
  PLUGSMITH_DEVICE T read(const T* first, uint32_t plane) const {
    return load_read_only<T>(advance<const T, uint32_t>(first, plane, plane_step * sizeof(T)));
  }
};

template <class T>
struct Sources {
  const Piece* copy;
  const Piece* packed;
  Planes<T> offsets;
  Planes<T> mask;
  bool needs_sigmoid;

  explicit Sources(const Convolution& problem)
      : copy(static_cast<const Piece*>(problem.copy)),
        packed(static_cast<const Piece*>(problem.packed)),
        needs_sigmoid(problem.has_joined_mask) {
    const auto sites = static_cast<uint32_t>(problem.offset_groups * problem.y.taps * problem.x.taps);
    const auto pixels = static_cast<uint32_t>(problem.pixels());
    const auto interleaved = static_cast<uint32_t>(problem.offsets_per_pixel);
    offsets = {static_cast<const T*>(problem.offsets), (needs_sigmoid ? 3 : 2) * sites, 1, pixels};
    mask = {static_cast<const T*>(problem.mask), sites, 1, pixels};
    if (interleaved > 0) {
      offsets = {offsets.data, interleaved, interleaved, 1};
    }
    if (needs_sigmoid) {
      mask = offsets;
      mask.data += int64_t{2} * sites * offsets.plane_step;
    }
  }

  PLUGSMITH_DEVICE float weight_of(T own) const {
    return needs_sigmoid ? 1 / (1 + expf(-static_cast<float>(own))) : static_cast<float>(own);
  }
};

/// What one pixel takes from one site.
struct Sample {
  int image;
  int segment;  ///< Counted through all bundles
  Position y;
  Position x;
  float mask;
};

/// Calls `visit(site, sample)` for a column's sites in a phase, from `first` on and `Step` apart. Columns beyond the
/// last repeat it.
template <int Step, class T, class Visit>
PLUGSMITH_DEVICE void for_each_site(const Geometry& g, const Sources<T>& sources, int bundle, int column, int phase,
                                    int first, const Visit& visit) {
  constexpr int kTogether = 5;  // Sites whose loads are in flight at once
  const int count = g.sites_in(phase);
  const int image = lesser(column, g.columns - 1) / g.image_pixels;
  const int pixel = lesser(column, g.columns - 1) % g.image_pixels;
  const int top = pixel / g.row_pixels * g.y.stride - g.y.pad;
  const int left = pixel % g.row_pixels * g.x.stride - g.x.pad;
  const T* offsets = sources.offsets.at(image, pixel, g.image_pixels.value());
  const T* mask = sources.mask.data != nullptr ? sources.mask.at(image, pixel, g.image_pixels.value()) : nullptr;
  PLUGSMITH_NO_UNROLL
  for (; first < count; first += kTogether * Step) {
    struct {
      int segment;
      int tap;
      T down;
      T across;
      T mask;
    } sites[kTogether];
    PLUGSMITH_UNROLL
    for (int index = 0; index < kTogether; ++index) {
      const int site = phase * kPhaseSites + lesser(first + index * Step, count - 1);
      const int segment = bundle * g.segments + site / g.window;
      const uint32_t in_image = segment / g.sharing * g.taps + site % g.window;
      sites[index] = {segment, site % g.window, sources.offsets.read(offsets, 2 * in_image),
                      sources.offsets.read(offsets, 2 * in_image + 1),
                      mask != nullptr ? sources.mask.read(mask, in_image) : T(1.0F)};
    }
    PLUGSMITH_UNROLL
    for (int index = 0; index < kTogether; ++index) {
      const auto& site = sites[index];
      const Position y(top + site.tap / g.row_taps * g.y.dilation, static_cast<float>(site.down), g.y.texels);
      const Position x(left + site.tap % g.row_taps * g.x.dilation, static_cast<float>(site.across), g.x.texels);
      if (first + index * Step < count) {
        visit(first + index * Step, Sample{image, site.segment, y, x, sources.weight_of(site.mask)});
      }
    }
  }
}

}  // namespace plugsmith::deform_conv
