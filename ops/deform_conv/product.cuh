// The convolution as a product of the weights, [outputs, K], and the samples, [K, pixels].
//
// While a block multiplies one stage, the next one's weights are copied and its samples blended into a second pair of
// tiles, and the corners of the stage after that are on their way to registers.
#pragma once

#include "deform_conv/accumulator.cuh"
#include "deform_conv/output.cuh"
#include "deform_conv/sampler.cuh"

namespace plugsmith::deform_conv {

/// The pieces of a stage. Shared memory has two stages, each the weights and then the samples; BlockCopy's signal; and
/// the places.
template <class Tiling>
constexpr int kStageSize = (Tiling::kRows + Tiling::kColumns) * kStagePieces;

template <class T, class Tiling>
size_t shared_bytes(const Layout& layout) {
  const int places = lesser(layout.sites(), int{kPhaseSites}) * Sampler<T, Tiling>::kPitch;
  return greater(sizeof(Piece) * (2 * kStageSize<Tiling> + 1 + places),
                 sizeof(T) * Tiling::kRows * kStagingPitch<Tiling>);
}

template <class T, class Tiling, class Choice>
__global__ void __launch_bounds__(Tiling::kThreads, Tiling::kResident)
    product_kernel(const Geometry geometry, const Schedule schedule, const Sources<T> sources,
                   const Targets<T> targets) {
  const Task task(geometry, schedule, static_cast<int>(blockIdx.x));
  const Tile& tile = task.tile;

  const auto weights_of = [](int stage) { return shared_tiles() + (stage & 1) * kStageSize<Tiling>; };
  const auto samples_of = [&](int stage) { return weights_of(stage) + Tiling::kRows * kStagePieces; };
  Piece* const rest = shared_tiles() + 2 * kStageSize<Tiling>;
  BlockCopy copy(reinterpret_cast<uint64_t*>(rest));
  Sampler<T, Tiling> sampler(geometry, sources, reinterpret_cast<Place<T>*>(rest + 1));
  Accumulator<T, Tiling, Choice> accumulator;
  const auto copy_weights = [&](int stage) {
    const int line = (tile.bundle * geometry.stages() + stage) * geometry.padded_rows() + tile.first_row;
    copy.start<Tiling::kThreads, Tiling::kRows * kLineBytes>(
        weights_of(stage), sources.packed + line * kStagePieces,
        lesser(int{Tiling::kRows}, geometry.padded_rows() - tile.first_row) * kLineBytes);
  };

  PLUGSMITH_NO_UNROLL
  for (int stage = task.begin; stage < task.end;) {
    const int phase = stage / geometry.phase_length;
    const int origin = phase * geometry.phase_stages();
    const int last = lesser(task.end, origin + geometry.phase_stages()) - 1;
    const auto sample = [&](int own) {
      sampler.finish(samples_of(own));
      if (own < last) {
        sampler.fetch(own + 1 - origin);
      }
    };
    sampler.locate(tile.bundle, tile.first_column, phase);
    __syncthreads();
    pdl_wait_and_trigger();  // Only what follows needs the preparation, which has itself waited for the inputs.
    copy_weights(stage);
    sampler.fetch(stage - origin);
    sample(stage);
    PLUGSMITH_NO_UNROLL
    for (; stage <= last; ++stage) {
      copy.await();
      __syncthreads();
      if (stage < last) {
        copy_weights(stage + 1);
      }
      accumulator.add(weights_of(stage), samples_of(stage), [&] {
        if (stage < last) {
          sample(stage + 1);
        }
      });
    }
  }
  pdl_wait_and_trigger();  // Without channels, there was no stage.
  if (task.part < 0) {
    __syncthreads();
    write_output<Tiling>(geometry, targets, tile, accumulator);
  } else {
    write_partial_sums<Tiling>(targets.partial_sums + task.part * (Tiling::kRows * Tiling::kColumns), accumulator);
  }
}

template <class T, class Tiling, class Choice = BestAccumulator>
Status launch_product(const Convolution& problem, const Geometry& geometry, const DeviceLimits& device) {
  constexpr int kSize = Tiling::kRows * Tiling::kColumns;
  const Schedule schedule(problem, geometry, Tiling::kRows, Tiling::kColumns,
                          device.multiprocessors * Tiling::kResident);
  const Sources<T> sources(problem);
  const Targets<T> targets(problem);
  const Grid grid{schedule.tasks(), Tiling::kThreads, shared_bytes<T, Tiling>(geometry)};
  PLUGSMITH_TRY(
      launch_with_pdl(product_kernel<T, Tiling, Choice>, grid, problem.stream, geometry, schedule, sources, targets));
  return launch_with_pdl(join_kernel<T>, {schedule.tail * (kSize / 4 / kJoinThreads), kJoinThreads}, problem.stream,
                         geometry, schedule, targets);
}

}  // namespace plugsmith::deform_conv
