// The order in which an encoder's queries are visited. They are the texels themselves, and each samples around its own
// place in every level. So the image is cut into bands, and each band into slices, and all levels' queries of one slice
// go together. What a block reads then stays in L1.
#pragma once

#include "deform_attention/levels.cuh"

namespace plugsmith::deform_attention {

constexpr int kMostOrderedLevels = 16;

// With more bits, a band's or a slice's number times an extent could overflow.
constexpr int kSliceBits = 4;
constexpr int kMostBandBits = 7;

/// The last of 2^bits parts that starts at or before `turn`, which then counts from there. `start(part, level)` gives
/// how many of the level's queries come before a part.
template <class Start>
PLUGSMITH_DEVICE uint32_t find_part(const Level* levels, int count, int bits, uint32_t& turn, Start start) {
  uint32_t part = 0;
  uint32_t before = 0;
  PLUGSMITH_NO_UNROLL
  for (uint32_t step = 1U << bits >> 1; step > 0; step /= 2) {
    uint32_t total = 0;
    for (int level = 0; level < count; ++level) {
      total += start(part + step, levels[level]);
    }
    part += total <= turn ? step : 0;
    before = total <= turn ? total : before;
  }
  turn -= before;
  return part;
}

/// A permutation of the queries, whatever the levels are: unless those add up to the queries, it is the identity.
PLUGSMITH_DEVICE uint32_t query_of_turn(const Level* levels, int count, uint32_t queries, int band_bits,
                                        uint32_t turn) {
  uint64_t texels = 0;
  for (int level = 0; level < count; ++level) {
    texels += uint64_t{levels[level].height} * levels[level].width;
  }
  if (texels != queries) {
    return turn;
  }
  const auto top = [&](uint32_t band, const Level& level) { return band * level.height >> band_bits; };
  const auto left = [](uint32_t slice, const Level& level) { return slice * level.width >> kSliceBits; };
  const uint32_t band = find_part(levels, count, band_bits, turn,
                                  [&](uint32_t own, const Level& level) { return top(own, level) * level.width; });
  const auto rows = [&](const Level& level) { return top(band + 1, level) - top(band, level); };
  const uint32_t slice = find_part(levels, count, kSliceBits, turn,
                                   [&](uint32_t own, const Level& level) { return rows(level) * left(own, level); });
  uint32_t first = 0;
  PLUGSMITH_NO_UNROLL
  for (const Level* level = levels;; ++level) {
    const uint32_t size = rows(*level) * (left(slice + 1, *level) - left(slice, *level));
    if (turn < size) {
      return first + (top(band, *level) + turn % rows(*level)) * level->width + left(slice, *level) +
             turn / rows(*level);
    }
    turn -= size;
    first += level->height * level->width;
  }
}

}  // namespace plugsmith::deform_attention
