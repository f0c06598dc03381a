// The right operand of the product: where each pixel samples each site, and the samples themselves.
#pragma once

#include "deform_conv/blend.cuh"
#include "deform_conv/position.cuh"

namespace plugsmith::deform_conv {

/// Where a pixel samples a site. Its weights include the mask.
template <class T>
struct alignas(16) Place {
  uint32_t corner;  ///< The top left one, as a piece of the copy
  Blend<T> blend;
};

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

/// A thread samples the same piece of each stage, for a few pixels. `fetch` starts its loads, and `finish` blends and
/// stores them a stage later.
template <class T, class Tiling>
class Sampler {
 public:
  /// The stride of the places, so that sites differ in their banks
  static constexpr int kPitch = Tiling::kColumns + 1;

  /// Eight threads in a row take a whole run, and where runs are short, neighbouring pixels: those share cache lines.
  PLUGSMITH_DEVICE Sampler(const Geometry& geometry, const Sources<T>& sources, Place<T>* places)
      : geometry_(geometry), sources_(sources), places_(places) {
    const int thread = static_cast<int>(threadIdx.x);
    const int exchanged = (thread ^ thread / kStagePieces) & (kStagePieces - geometry.run());
    slot_ = thread % kStagePieces ^ exchanged;
    column_ = thread / kStagePieces ^ exchanged;
  }

  /// Finds the places of a phase. A barrier must follow.
  PLUGSMITH_DEVICE void locate(int bundle, int first_column, int phase) {
    constexpr int kShares = Tiling::kThreads / Tiling::kColumns;
    constexpr int kTogether = 5;  // Sites whose loads are in flight at once
    const Geometry& g = geometry_;
    count_ = g.sites_in(phase);
    const int own = static_cast<int>(opaque(threadIdx.x) % Tiling::kColumns);
    const int column = lesser(first_column + own, g.columns - 1);
    const int image = column / g.image_pixels;
    const int pixel = column % g.image_pixels;
    const int top = pixel / g.row_pixels * g.y.stride - g.y.pad;
    const int left = pixel % g.row_pixels * g.x.stride - g.x.pad;
    const T* offsets = sources_.offsets.at(image, pixel, g.image_pixels.value());
    const T* mask = sources_.mask.data != nullptr ? sources_.mask.at(image, pixel, g.image_pixels.value()) : nullptr;
    PLUGSMITH_NO_UNROLL
    for (int first = static_cast<int>(threadIdx.x / Tiling::kColumns); first < count_; first += kTogether * kShares) {
      struct {
        int segment;
        int tap;
        T down;
        T across;
        T mask;
      } sites[kTogether];
      PLUGSMITH_UNROLL
      for (int index = 0; index < kTogether; ++index) {
        const int site = phase * kPhaseSites + lesser(first + index * kShares, count_ - 1);
        const int segment = bundle * g.segments + site / g.window;
        const uint32_t in_image = segment / g.sharing * g.taps + site % g.window;
        sites[index] = {segment, site % g.window, sources_.offsets.read(offsets, 2 * in_image),
                        sources_.offsets.read(offsets, 2 * in_image + 1),
                        mask != nullptr ? sources_.mask.read(mask, in_image) : T(1.0F)};
      }
      PLUGSMITH_UNROLL
      for (int index = 0; index < kTogether; ++index) {
        const auto& site = sites[index];
        const Position y(top + site.tap / g.row_taps * g.y.dilation, static_cast<float>(site.down), g.y.texels);
        const Position x(left + site.tap % g.row_taps * g.x.dilation, static_cast<float>(site.across), g.x.texels);
        if (first + index * kShares < count_) {
          store(places_ + (first + index * kShares) * kPitch + own,
                place_of(image * g.bundles * g.segments + site.segment, y, x, sources_.weight_of(site.mask)));
        }
      }
    }
  }

  /// Starts loading a stage's corners. `stage` counts in the phase. Its padding repeats the last piece, against weights
  /// of zero.
  PLUGSMITH_DEVICE void fetch(int stage) {
    const Geometry& g = geometry_;
    const KIndex k = g.k_index_of(lesser(stage * kStagePieces + slot_, count_ * g.pieces - 1), count_);
    const uint32_t start = (k.run * g.plane << g.run_shift) + k.within;
    const uint32_t down = g.pitch.value() << g.run_shift;
    PLUGSMITH_UNROLL
    for (int item = 0; item < kItems; ++item) {
      const auto place = load<Place<T>>(places_ + k.site * kPitch + column_ + item * kSpacing);
      blends_[item] = place.blend;
      PLUGSMITH_UNROLL
      for (int corner = 0; corner < 4; ++corner) {
        corners_[item][corner] = load_read_only<Piece>(
            advance(sources_.copy, start + place.corner + corner / 2 * down + corner % 2 * g.run()));
      }
    }
  }

  PLUGSMITH_DEVICE void finish(Piece* samples) const {
    PLUGSMITH_UNROLL
    for (int item = 0; item < kItems; ++item) {
      store(samples + swizzled(column_, slot_) + item * Tiling::kThreads, blends_[item](corners_[item]));
    }
    publish_tile<T>();
  }

 private:
  static constexpr int kSpacing = Tiling::kThreads / kStagePieces;
  static constexpr int kItems = Tiling::kColumns / kSpacing;

  /// Where a site is sampled. `segment` counts through all images. A place outside gets the two rows of zeros at the
  /// end of the plane.
  PLUGSMITH_DEVICE Place<T> place_of(int segment, const Position& y, const Position& x, float mask) const {
    const Geometry& g = geometry_;
    const bool near = y.near && x.near;
    const int texel = ((near ? y.before : g.y.texels) + 1) * g.pitch.value() + (near ? x.before + 1 : 0);
    const float lower = near ? y.fraction : 0;
    return {static_cast<uint32_t>(segment * g.pieces * g.plane + (texel << g.run_shift)),
            Blend<T>::of(mask * (1 - lower), mask * lower, near ? x.fraction : 0)};
  }

  const Geometry& geometry_;
  const Sources<T>& sources_;
  Place<T>* places_;
  int slot_;
  int column_;
  int count_ = 0;
  Blend<T> blends_[kItems];
  Piece corners_[kItems][4];
};

}  // namespace plugsmith::deform_conv
