// Writes the channel-last copy of the input and the packed weights (layout.h), in one launch.
#pragma once

#include "deform_conv/geometry.cuh"
#include "plugsmith/variants.h"

namespace plugsmith::deform_conv {

constexpr int kPrepareThreads = kStagePieces * kWarpSize;
constexpr int kCopyTexels = 4 * kWarpSize;  ///< A block copies these, for a piece to each warp.

template <class T>
struct Preparation {
  const T* input;
  const T* weights;
  Piece* copy;
  Piece* packed;
  int copy_pieces;  ///< The pieces of one texel of all images
  int packing_blocks;
  Radix<int> plane_blocks;
  Radix<int> segment_pieces;
  Radix<int> padded_rows;
  Radix<int> stages;
  int group_inputs;
  Radix<int> group_outputs;
  Radix<int> image_segments;
  int texel_stride;   ///< The channels of a channel-last input, and else 0
  bool is_for_lines;  ///< See Needs
};

/// A thread writes one piece. Its neighbours have the same row, so that what they read lies close together.
template <class T>
PLUGSMITH_DEVICE void pack_weights(const Geometry& geometry, const Preparation<T>& job, int item) {
  const int slot = item % kStagePieces;
  const int stage = item / kStagePieces % job.stages;
  const int line = item / kStagePieces / job.stages % job.padded_rows;
  const int row = job.is_for_lines ? Lines::element_at(line) : line;
  const int bundle = item / kStagePieces / job.stages / job.padded_rows;
  const int phase = stage / geometry.phase_length;
  const KIndex k = geometry.k_index_of(stage % geometry.phase_length * kStagePieces + slot, geometry.sites_in(phase));
  const int site = phase * kPhaseSites + k.site;
  const int inputs = job.group_inputs;
  const int in_segment = k.run * geometry.run() * kPieceChannels<T>;
  const int in_group =
      site / geometry.window * geometry.segment_channels + in_segment - row / job.group_outputs * inputs;
  const int end = row < geometry.rows ? lesser(geometry.segment_channels - in_segment, inputs - in_group) : 0;
  const int64_t first =
      ((int64_t{bundle} * geometry.rows + row) * inputs + in_group) * geometry.taps + site % geometry.window;
  Vector<T, kPieceChannels<T>> piece;
  PLUGSMITH_UNROLL
  for (int index = 0; index < kPieceChannels<T>; ++index) {
    const int place = k.within * kPieceChannels<T> + index;
    const int own = job.is_for_lines ? Lines::element_at(place) : place;
    piece[index] = in_group + own >= 0 && own < end
                       ? load_read_only<T>(job.weights + (first + int64_t{own} * geometry.taps))
                       : T{};
  }
  store(job.packed + swizzled((bundle * job.stages.value() + stage) * job.padded_rows.value() + line, slot), piece);
}

/// A piece of a channel-last texel. Places after the first `count` repeat the last.
template <class T>
PLUGSMITH_DEVICE Vector<T, kPieceChannels<T>> read_channels(const T* first, int count, bool is_aligned) {
  if (is_aligned) {
    return load_read_only<Vector<T, kPieceChannels<T>>>(first);
  }
  Vector<T, kPieceChannels<T>> piece;
  PLUGSMITH_UNROLL
  for (int index = 0; index < kPieceChannels<T>; ++index) {
    piece[index] = load_read_only<T>(first + lesser(index, count - 1));
  }
  return piece;
}

/// Reads along the texels, and writes along the pieces.
template <class T>
PLUGSMITH_DEVICE void copy_input(const Geometry& geometry, const Preparation<T>& job, int block) {
  constexpr int kRounds = kCopyTexels / kWarpSize;
  const int thread = static_cast<int>(threadIdx.x);
  const int first_texel = block % job.plane_blocks * kCopyTexels;
  const int first_piece = block / job.plane_blocks * kStagePieces;
  Piece* const tile = shared_memory<Piece>();

  // What is not there is read from somewhere that is, so that no load waits for a test.
  const int own_piece = lesser(first_piece + thread / kWarpSize, job.copy_pieces - 1);
  const int first_channel = own_piece % job.segment_pieces * kPieceChannels<T>;
  const int channels = geometry.segment_channels - first_channel;
  const auto area = static_cast<uint32_t>(geometry.y.texels * geometry.x.texels);
  const T* source =
      job.input + (int64_t{own_piece / job.segment_pieces} * geometry.segment_channels + first_channel) * area;
  Vector<T, kPieceChannels<T>> values[kRounds] = {};
  bool inside[kRounds];
  uint32_t texels[kRounds];
  PLUGSMITH_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int texel = first_texel + round * kWarpSize + thread % kWarpSize;
    const int row = texel / geometry.pitch - 1;
    const int column = texel % geometry.pitch - 1;
    inside[round] = row >= 0 && row < geometry.y.texels && column >= 0 && column < geometry.x.texels;
    texels[round] = inside[round] ? row * geometry.x.texels + column : 0;
  }
  if (kHasChannelLast && sizeof(T) == 2 && job.texel_stride > 0 && channels > 0 && area > 0) {
    const int segment = own_piece / job.segment_pieces;
    const T* image = job.input + int64_t{segment / job.image_segments} * area * job.texel_stride +
                     (segment % job.image_segments * geometry.segment_channels + first_channel);
    PLUGSMITH_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      values[round] = read_channels(advance<const T, uint32_t>(image, texels[round], job.texel_stride * sizeof(T)),
                                    channels, geometry.segment_channels % kPieceChannels<T> == 0);
    }
  } else if (channels > 0 && area > 0) {
    PLUGSMITH_UNROLL
    for (int index = 0; index < kPieceChannels<T>; ++index) {
      const T* plane = advance<const T, uint32_t>(source, area, lesser(index, channels - 1) * sizeof(T));
      PLUGSMITH_UNROLL
      for (int round = 0; round < kRounds; ++round) {
        values[round][index] = load_read_only<T>(advance(plane, texels[round]));
      }
    }
  }
  PLUGSMITH_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    auto words = bit_cast<Piece>(values[round]);
    PLUGSMITH_UNROLL
    for (int word = 0; word < 4; ++word) {
      const int real_bytes = channels * static_cast<int>(sizeof(T)) - 4 * word;
      words[word] &= !inside[round] || real_bytes <= 0 ? 0 : real_bytes == 2 ? 0xffffU : ~0U;
    }
    store(tile + swizzled(round * kWarpSize + thread % kWarpSize, thread / kWarpSize), words);
  }
  __syncthreads();
  PLUGSMITH_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int item = round * kPrepareThreads + thread;
    const int within = item & (geometry.run() - 1);
    const int texel = (item >> geometry.run_shift) % kCopyTexels;
    const int run_start = (item >> geometry.run_shift) / kCopyTexels * geometry.run();
    if (first_texel + texel < geometry.plane && first_piece + run_start < job.copy_pieces) {
      store(job.copy + (first_piece + run_start) * geometry.plane + (first_texel + texel) * geometry.run() + within,
            load<Piece>(tile + swizzled(texel, run_start + within)));
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kPrepareThreads, 4)
    prepare_kernel(const Geometry geometry, const Preparation<T> job) {
  pdl_wait_and_trigger();
  const int block = static_cast<int>(blockIdx.x);
  if (block < job.packing_blocks) {
    pack_weights(geometry, job, block * kPrepareThreads + static_cast<int>(threadIdx.x));
  } else {
    copy_input(geometry, job, block - job.packing_blocks);
  }
}

/// What a product kernel asks for.
struct Needs {
  bool copy = true;
  bool order_of_lines = false;  ///< Whether the weights' rows and channels both follow Lines::element_at
};

template <class T>
Status prepare(const Convolution& problem, const Geometry& geometry, Needs needs = {}) {
  const int copy_pieces = !needs.copy ? 0 : problem.batch * geometry.bundles * geometry.segments * geometry.pieces;
  const int plane_blocks = divide_up(geometry.plane, kCopyTexels);
  const int packing_blocks =
      geometry.bundles * geometry.stages() * (geometry.padded_rows() * kStagePieces / kPrepareThreads);
  const Preparation<T> job{static_cast<const T*>(problem.input),
                           static_cast<const T*>(problem.weights),
                           static_cast<Piece*>(problem.copy),
                           static_cast<Piece*>(problem.packed),
                           copy_pieces,
                           packing_blocks,
                           Radix<int>(plane_blocks),
                           Radix<int>(geometry.pieces),
                           Radix<int>(geometry.padded_rows()),
                           Radix<int>(geometry.stages()),
                           problem.channels / problem.groups,
                           Radix<int>(problem.outputs / problem.groups),
                           Radix<int>(geometry.bundles * geometry.segments),
                           problem.is_channel_last ? problem.channels : 0,
                           needs.order_of_lines};
  const Grid grid{packing_blocks + int64_t{plane_blocks} * divide_up(copy_pieces, kStagePieces), kPrepareThreads,
                  sizeof(Piece) * kCopyTexels * kStagePieces};
  return launch_with_pdl(prepare_kernel<T>, grid, problem.stream, geometry, job);
}

}  // namespace plugsmith::deform_conv
