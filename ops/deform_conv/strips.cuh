// The convolution as a product of the samples, [pixels, K], and the weights, [K, outputs], for wide float16 layers on
// sm_90.
//
// Samples go from L1 to the tensor cores' registers, and only the weights pass through shared memory. Warpgroups meet
// at no barrier, and each blends and fetches its next stages while it multiplies. A channel-last input is read where it
// lies.
#pragma once

#include "deform_conv/prepare.cuh"
#include "deform_conv/strip_output.cuh"

namespace plugsmith::deform_conv {

constexpr int kQueueSlots = 3;
constexpr int kStagesAhead = 2;  ///< Of the weights. The other slot lets a warpgroup fall behind.

template <int Rows>
using WeightQueue = CopyQueue<kStripThreads, kQueueSlots, Rows * kLineBytes>;

/// Shared memory has the queue, the tile's biases, and each warp's places.
template <int Rows>
size_t strip_shared_bytes(const Layout& layout) {
  static_assert(WeightQueue<Rows>::kSharedBytes >= sizeof(Half) * Rows * kStagingPitch<StripTiling<Rows>>);
  return WeightQueue<Rows>::kSharedBytes + Rows * sizeof(float) +
         kTileStrips * lesser(layout.sites(), int{kPhaseSites}) * sizeof(StripSampler::Places);
}

template <int Rows>
__global__ void __launch_bounds__(kStripThreads, 1)
    strips_kernel(const Geometry geometry, const Schedule schedule, const Sources<Half> sources, const Texels texels,
                  const Targets<Half> targets) {
  if constexpr (kMayHaveWarpgroups) {
    const Task task(geometry, schedule, static_cast<int>(blockIdx.x));
    const Tile& tile = task.tile;
    const int warp = uniform_warp_index();
    const int row = static_cast<int>(threadIdx.x % Rows);
    WeightQueue<Rows> queue(shared_tiles());
    const float bias = task.begin == 0 ? tile.bias_of(geometry, targets.bias, Lines::element_at(row)) : 0;
    auto* biases = reinterpret_cast<float*>(shared_tiles() + WeightQueue<Rows>::kSharedBytes / kPieceBytes);
    StripSampler sampler(texels, reinterpret_cast<StripSampler::Places*>(biases + Rows) + warp * geometry.sites_in(0));
    const auto locate = [&](int stage) {
      sampler.locate(geometry, sources, tile.bundle, tile.first_column + warp * kStripPixels, stage);
    };
    const auto push = [&](int stage) {
      if (stage < task.end) {
        const int line = (tile.bundle * geometry.stages() + stage) * geometry.padded_rows() + tile.first_row;
        queue.push(sources.packed + line * kStagePieces,
                   lesser(Rows, geometry.padded_rows() - tile.first_row) * kLineBytes);
      }
    };

    locate(task.begin);
    if (threadIdx.x < Rows) {
      biases[row] = bias;
    }
    __syncthreads();
    pdl_wait_and_trigger();  // Only what follows needs the preparation, which has itself waited for the inputs.
    for (int ahead = 0; ahead < kStagesAhead; ++ahead) {
      push(task.begin + ahead);
    }
    FragmentC sums[Rows / 8];
    PLUGSMITH_UNROLL
    for (int fragment = 0; fragment < Rows / 8; ++fragment) {
      const auto pair = load<Vector<float, 2>>(biases + 8 * fragment + threadIdx.x % 4 * 2);
      sums[fragment] = {{pair[0], pair[1], pair[0], pair[1]}};
    }

    PLUGSMITH_NO_UNROLL
    for (int stage = task.begin; stage < task.end;) {
      if (stage > task.begin) {
        locate(stage);
      }
      const int last = lesser(task.end, (stage / geometry.phase_length + 1) * geometry.phase_stages()) - 1;
      const auto sample = [&](int own) {
        sampler.blend();
        if (own < last) {
          sampler.fetch();
        }
      };
      sampler.fetch();
      sample(stage);
      PLUGSMITH_NO_UNROLL
      for (; stage <= last; ++stage) {
        multiply_lines<Half>(sums, sampler.lines(), static_cast<const Piece*>(queue.front()), [&] {
          if (stage < last) {
            sample(stage + 1);
          }
          push(stage + kStagesAhead);
        });
        queue.pop();
      }
    }
    // The task is found again, so that the loop need not keep it in registers.
    write_strips<Rows>(geometry, targets, Task(geometry, schedule, static_cast<int>(opaque(blockIdx.x))), sums);
  }
}

/// Whether the outputs fill over half a tile, a stage is one run of one site, and the rest is as the kernels need it.
template <int Rows>
bool suits_strips(const Convolution& problem, const Geometry& geometry) {
  return 2 * geometry.rows > Rows && geometry.run() == kStagePieces && geometry.stages() > 0 && geometry.y.texels > 0 &&
         geometry.x.texels > 0 && (!problem.is_channel_last || geometry.rows % 8 == 0) &&
         has_warpgroups(strips_kernel<Rows>);
}

template <int Rows>
Status convolve_in_strips(const Convolution& problem, const Geometry& geometry, const DeviceLimits& device) {
  const bool is_in_place =
      problem.is_channel_last && geometry.segment_channels == geometry.pieces * kPieceChannels<Half>;
  PLUGSMITH_TRY(prepare<Half>(problem, geometry, {!is_in_place, true}));

  const Schedule schedule(problem, geometry, Rows, StripTiling<Rows>::kColumns, device.multiprocessors);
  const Texels texels = is_in_place ? Texels::of_input(problem, geometry) : Texels::of_copy(problem, geometry);
  const Targets<Half> targets(problem);
  const Grid grid{schedule.tasks(), kStripThreads, strip_shared_bytes<Rows>(geometry)};
  PLUGSMITH_TRY(launch_with_pdl(strips_kernel<Rows>, grid, problem.stream, geometry, schedule, Sources<Half>(problem),
                                texels, targets));
  const Grid joining{schedule.tail * kTileStrips * (Rows / kBatchRows), kBatchFragments * kWarpSize,
                     kBatchFragments * kWarpSize * sizeof(FragmentC)};
  return launch_with_pdl(join_strips_kernel<Rows>, joining, problem.stream, geometry, schedule, targets);
}

}  // namespace plugsmith::deform_conv
