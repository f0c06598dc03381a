// The right operand of the product: where each pixel samples each site, and the samples themselves.
#pragma once

#include "deform_conv/blend.cuh"
#include "deform_conv/sources.cuh"

namespace plugsmith::deform_conv {

/// Where a pixel samples a site. Its weights include the mask.
template <class T>
struct alignas(16) Place {
  uint32_t corner;  ///< The top left one, as a piece of the copy
  Blend<T> blend;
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
    count_ = geometry_.sites_in(phase);
    const int own = static_cast<int>(opaque(threadIdx.x) % Tiling::kColumns);
    for_each_site<Tiling::kThreads / Tiling::kColumns>(
        geometry_, sources_, bundle, first_column + own, phase, static_cast<int>(threadIdx.x / Tiling::kColumns),
        [&](int site, const Sample& sample) { store(places_ + site * kPitch + own, place_of(sample)); });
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

  /// A place outside gets the two rows of zeros at the end of the plane.
  PLUGSMITH_DEVICE Place<T> place_of(const Sample& sample) const {
    const Geometry& g = geometry_;
    const auto& [image, in_image, y, x, mask] = sample;
    const int segment = image * g.bundles * g.segments + in_image;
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
