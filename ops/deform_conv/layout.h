// How a convolution becomes a matrix product: the order along K, and the scratch copies of its input and weights.
//
//   bundle    Neighbouring groups that are multiplied as one, with zeros between their weights.
//   segment   A bundle's channels that share their offsets. It is padded with zeros to whole pieces.
//   piece     16 bytes of one texel's channels: what a thread samples at a time.
//   run       Up to 8 of a segment's pieces, which lie together in the copy.
//   site      One tap of one segment. Each pixel samples it at one place.
//   phase     16 sites, whose places a block keeps in shared memory.
//   stage     8 pieces along K: a line of a tile in shared memory.
//
// A bundle's K is [phase, run, site, piece]. So consecutive stages sample the same channels at neighbouring taps,
// and mostly find them in L1.
#pragma once

#include <numeric>

#include "deform_conv/problem.h"
#include "plugsmith/dim.h"
#include "plugsmith/portability.h"

namespace plugsmith::deform_conv {

constexpr int kPieceBytes = 16;
constexpr int kStagePieces = 8;
constexpr int kLineBytes = kStagePieces * kPieceBytes;
constexpr int kPhaseSites = 16;
constexpr int kBundleChannels = 64;  ///< Groups are bundled up to this, and a bundle's outputs padded to it.

/// The copy is [image, segment, run, row, column, piece]. Its planes have a border of zeros, so that no corner needs a
/// test, and one more row of them, so that a place outside can have four corners too.
constexpr int kSpareRows = 3;
constexpr int kSpareColumns = 2;

struct Layout {
  int bundle_groups = 1;
  int bundles;
  int rows;              ///< A bundle's outputs
  int segment_channels;  ///< A segment's channels, before padding
  int segments;          ///< The segments of a bundle
  int pieces;            ///< The pieces of a segment
  int run_shift = 0;     ///< A run has 2^run_shift pieces.
  int taps;

  Layout(const Convolution& problem, int element_bytes) : taps(problem.y.taps * problem.x.taps) {
    const int widest = std::max(problem.channels, problem.outputs) / problem.groups;
    for (int count = 2; count <= kBundleChannels / widest; ++count) {
      bundle_groups = problem.groups % count == 0 ? count : bundle_groups;
    }
    bundles = problem.groups / bundle_groups;
    rows = problem.outputs / bundles;
    segments = std::lcm(bundles, problem.offset_groups) / bundles;
    segment_channels = problem.channels / bundles / segments;
    pieces = (segment_channels * element_bytes + kPieceBytes - 1) / kPieceBytes;
    const int multiple = pieces > 24 ? 8 : pieces > 2 ? 4 : 1;  // Long runs are worth some padding.
    pieces = (pieces + multiple - 1) / multiple * multiple;
    while (run_shift < 3 && pieces % (2 << run_shift) == 0) {
      ++run_shift;
    }
  }

  PLUGSMITH_HOST_DEVICE int run() const { return 1 << run_shift; }
  PLUGSMITH_HOST_DEVICE int sites() const { return segments * taps; }
  PLUGSMITH_HOST_DEVICE int stages() const { return (sites() * pieces + kStagePieces - 1) / kStagePieces; }
  PLUGSMITH_HOST_DEVICE int phase_stages() const { return kPhaseSites / kStagePieces * pieces; }

  /// The packed weights are [bundle, stage, row, piece], ready to be a tile.
  PLUGSMITH_HOST_DEVICE int padded_rows() const {
    return (rows + kBundleChannels - 1) / kBundleChannels * kBundleChannels;
  }
};

/// Bounds on the scratch memory of any Layout, which never shrink when an extent grows.
struct ScratchBytes {
  Dim copy;
  Dim packed;
  Dim partial_sums;

  /// The sizes for the shapes [N,C,H,W], [O,C/groups,kh,kw] and [N,O,Ho,Wo].
  ScratchBytes(const Shape& input, const Shape& weights, const Shape& output, int64_t groups, int64_t offset_groups,
               int64_t element_bytes) {
    constexpr int64_t kStageBytes = int64_t{kStagePieces} * kPieceBytes;
    constexpr int64_t kMostPartialSums = 5 << 20;  // The largest tile for each of 160 multiprocessors
    const int64_t segments = std::lcm(groups, offset_groups);
    const Dim bytes = input[1] * element_bytes;
    const Dim padded = bytes + min(segments * kStageBytes, bytes + segments * kPieceBytes);
    const Dim rows = ceil_div(weights[0], groups * kBundleChannels) * kBundleChannels;
    copy = input[0] * (input[2] + kSpareRows) * (input[3] + kSpareColumns) * padded;
    packed = rows * (weights.volume(2) * padded + groups * kStageBytes);
    partial_sums = min(output.volume() * 16, kMostPartialSums) * int64_t{sizeof(float)};
  }
};

}  // namespace plugsmith::deform_conv
