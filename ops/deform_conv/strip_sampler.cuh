// Samples a strip, which is a warp's 16 consecutive pixels, into the registers of a left operand.
#pragma once

#include "deform_conv/blend.cuh"
#include "deform_conv/sources.cuh"

namespace plugsmith::deform_conv {

constexpr int kStripPixels = 16;

/// Where the runs of 8 pieces lie: in the copy, or in a channel-last input. The steps are in pieces.
struct Texels {
  const Piece* origin;
  uint32_t image_step;
  uint32_t segment_step;
  uint32_t run_step;
  uint32_t row_step;
  uint32_t column_step;

  static Texels of_copy(const Convolution& problem, const Geometry& g) {
    const uint32_t row = g.pitch.value() * kStagePieces;
    const uint32_t plane = g.plane;
    return {static_cast<const Piece*>(problem.copy) + row + kStagePieces,
            plane * g.pieces * g.segments * g.bundles,
            plane * g.pieces,
            plane * kStagePieces,
            row,
            kStagePieces};
  }

  static Texels of_input(const Convolution& problem, const Geometry& g) {
    const uint32_t texel = g.bundles * g.segments * g.pieces;
    return {static_cast<const Piece*>(problem.input),
            texel * g.x.texels * g.y.texels,
            static_cast<uint32_t>(g.pieces),
            kStagePieces,
            texel * g.x.texels,
            texel};
  }
};

/// Lane 4r + c has the pixels 2r and 2r + 1, as rows r and r + 8 of the Lines. A stage is one run of one site.
///
/// No load has a condition, so that its address needs no register beside its own. A corner outside has no weight, and
/// reads the nearest texel instead. If that is not one of the sample's own corners, the result is dropped.
class StripSampler {
 public:
  /// A warp has one of these in shared memory for each site of a phase.
  struct Places {
    Vector<uint32_t, 4> corners[2][kStripPixels / 2];  ///< As pieces from the origin
    Vector<Blend<Half>, 2> blends[kStripPixels / 2];
  };

  PLUGSMITH_DEVICE StripSampler(const Texels& texels, Places* places)
      : texels_(texels), places_(places), lane_(opaque(threadIdx.x % kWarpSize)) {}

  /// Finds the places of a stage's phase, and goes to that stage.
  PLUGSMITH_DEVICE void locate(const Geometry& g, const Sources<Half>& sources, int bundle, int first_column,
                               int stage) {
    const int phase = stage / g.phase_length;
    const int lane = static_cast<int>(opaque(lane_));
    const int pixel = lane % kStripPixels;
    sync_warp();
    for_each_site<kWarpSize / kStripPixels>(
        g, sources, bundle, first_column + pixel, phase, lane / kStripPixels,
        [&](int site, const Sample& sample) { place(g, sample, places_[site], pixel); });
    sync_warp();
    count_ = g.sites_in(phase);
    const KIndex k = g.k_index_of(stage % g.phase_length * kStagePieces, count_);
    site_ = k.site;
    run_start_ = k.run * texels_.run_step;
  }

  /// Starts loading the stage's corners, and goes to the next stage.
  PLUGSMITH_DEVICE void fetch() {
    const Vector<uint32_t, 4> indices[] = {load<Vector<uint32_t, 4>>(&places_[site_].corners[0][lane_ / 4]),
                                           load<Vector<uint32_t, 4>>(&places_[site_].corners[1][lane_ / 4])};
    blends_ = load<Vector<Blend<Half>, 2>>(&places_[site_].blends[lane_ / 4]);
    const Piece* const starts[] = {advance(texels_.origin, run_start_ + lane_ % 8),
                                   advance(texels_.origin, run_start_ + (lane_ % 8 ^ 4))};
    PLUGSMITH_UNROLL
    for (int index = 0; index < 16; ++index) {
      const int row = index / 8;
      const int corner = index / 2 % 4;
      corners_[index % 2][row][corner] = load_read_only<Piece>(advance(starts[index % 2], indices[row][corner]));
    }
    if (++site_ == count_) {
      site_ = 0;
      run_start_ += texels_.run_step;
    }
  }

  /// Blends the corners that were fetched.
  PLUGSMITH_DEVICE void blend() {
    PLUGSMITH_UNROLL
    for (int index = 0; index < 4; ++index) {
      const Blend<Half>& weights = blends_[index / 2];
      const Piece sums = weights(corners_[index % 2][index / 2]);
      const uint32_t kept = opaque((weights.rows[0] | weights.rows[1]) != 0 ? ~0U : 0);
      samples_[index % 2][index / 2] = {{sums[0] & kept, sums[1] & kept, sums[2] & kept, sums[3] & kept}};
    }
    pin(samples_);
  }

  PLUGSMITH_DEVICE Lines lines() const { return Lines::of(samples_, (lane_ & 4) != 0); }

 private:
  PLUGSMITH_DEVICE void place(const Geometry& g, const Sample& sample, Places& places, int pixel) const {
    const auto& [image, segment, y, x, mask] = sample;
    const uint32_t plane = image * texels_.image_step + segment * texels_.segment_step;
    const bool near = y.near && x.near;
    Vector<uint32_t, 4> corners;
    float weights[4];
    PLUGSMITH_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int row = y.before + corner / 2;
      const int column = x.before + corner % 2;
      const float down = is_below(row, g.y.texels) ? mask * (corner / 2 == 0 ? 1 - y.fraction : y.fraction) : 0;
      const float across = is_below(column, g.x.texels) ? (corner % 2 == 0 ? 1 - x.fraction : x.fraction) : 0;
      corners[corner] = plane + lesser(greater(row, 0), g.y.texels - 1) * texels_.row_step +
                        lesser(greater(column, 0), g.x.texels - 1) * texels_.column_step;
      weights[corner] = near ? down * across : 0;
    }
    store(&places.corners[pixel % 2][pixel / 2], corners);
    store(&places.blends[pixel / 2][pixel % 2], narrowed<Half, 4>(weights));
  }

  const Texels& texels_;
  Places* places_;
  uint32_t lane_;
  int count_ = 0;
  int site_ = 0;
  uint32_t run_start_ = 0;
  Vector<Blend<Half>, 2> blends_ = {};
  Piece corners_[2][2][4] = {};
  Piece samples_[2][2] = {};
};

}  // namespace plugsmith::deform_conv
