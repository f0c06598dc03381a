// A Layout with the extents and divisors that the kernels need, and the walk along K.
#pragma once

#include "deform_conv/layout.h"
#include "plugsmith/device.h"
#include "plugsmith/device/warpgroup.h"
#include "plugsmith/kernels/chain.h"

namespace plugsmith::deform_conv {

static_assert(sizeof(Piece) == kPieceBytes && kLinePieces == kStagePieces);

template <class T>
constexpr int kPieceChannels = kPieceBytes / sizeof(T);

/// A piece's place along a bundle's K.
struct KIndex {
  int site;    ///< The site, counted in its phase
  int run;     ///< The run, counted in its segment
  int within;  ///< The piece, counted in its run
};

struct Geometry : Layout {
  Axis y;
  Axis x;
  int plane;    ///< The texels of one plane of the copy
  int columns;  ///< The pixels of all images
  Radix<int> pitch;
  Radix<int> image_pixels;
  Radix<int> row_pixels;
  Radix<int> window;
  Radix<int> row_taps;
  Radix<int> sharing;  ///< How many segments have the same offsets
  Radix<int> phase_length;
  Radix<int> last_sites;  ///< The sites of a phase that is not full

  Geometry(const Convolution& problem, const Layout& layout)
      : Layout(layout),
        y(problem.y),
        x(problem.x),
        plane((y.texels + kSpareRows) * (x.texels + kSpareColumns)),
        columns(static_cast<int>(problem.batch * problem.pixels())),
        pitch(x.texels + kSpareColumns),
        image_pixels(problem.pixels()),
        row_pixels(x.pixels),
        window(taps),
        row_taps(x.taps),
        sharing(bundles * segments / problem.offset_groups),
        phase_length(phase_stages()),
        last_sites(sites() % kPhaseSites) {}

  PLUGSMITH_DEVICE int sites_in(int phase) const { return lesser(kPhaseSites, sites() - phase * kPhaseSites); }

  /// Where a piece lies along K. `piece` counts from the start of a phase of `count` sites.
  PLUGSMITH_DEVICE KIndex k_index_of(int piece, int count) const {
    const int unit = piece >> run_shift;
    const int own_run = count == kPhaseSites ? unit / kPhaseSites : unit / last_sites;
    return {unit - own_run * count, own_run, piece & (run() - 1)};
  }
};

}  // namespace plugsmith::deform_conv
