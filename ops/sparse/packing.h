// The layout of float16 weights: each 16x16 piece of a tap's matrix as the registers of a tensor core's left operand.
//
// The features are the right operand. A lane loads a quarter of a chunk of one site's channels in one access, and the
// weights' input channels are ordered to match, so neither operand is shuffled on its way to the tensor cores.
#pragma once

#include <cstdint>

#include "plugsmith/portability.h"

namespace plugsmith::sparse {

constexpr int kTile = 16;  ///< The channels on each side of a piece
constexpr int kPieceSize = kTile * kTile;

/// [taps, steps, tiles, kPieceSize], padded with zeros.
struct Packing {
  int taps;
  int inputs;
  int outputs;

  /// How many input channels a warp takes at a time.
  PLUGSMITH_HOST_DEVICE int chunk() const { return inputs <= kTile ? kTile : 2 * kTile; }
  PLUGSMITH_HOST_DEVICE int steps() const { return (inputs + chunk() - 1) / chunk() * (chunk() / kTile); }
  PLUGSMITH_HOST_DEVICE int tiles() const { return outputs <= 16 ? 1 : outputs <= 32 ? 2 : (outputs + 63) / 64 * 4; }
  PLUGSMITH_HOST_DEVICE int64_t size() const { return int64_t{taps} * steps() * tiles() * kPieceSize; }

  /// Where a packed element lies in [outputs, taps, inputs], or -1 for padding.
  PLUGSMITH_HOST_DEVICE int64_t source(int64_t offset) const {
    const int element = static_cast<int>(offset % 8);
    const int lane = static_cast<int>(offset / 8 % 32);
    const int piece = static_cast<int>(offset / kPieceSize);
    const int step = piece / tiles() % steps();
    const int per_chunk = chunk() / kTile;
    const int output = piece % tiles() * kTile + lane / 4 * 2 + element / 2 % 2;
    const int input =
        step / per_chunk * chunk() + lane % 4 * (chunk() / 4) + step % per_chunk * 4 + element / 4 * 2 + element % 2;
    return output < outputs && input < inputs ? (int64_t{output} * taps + piece / tiles() / steps()) * inputs + input
                                              : -1;
  }
};

}  // namespace plugsmith::sparse
