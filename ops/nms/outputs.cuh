// From each line's kept boxes to the outputs.
#pragma once

#include "nms/candidates.cuh"

namespace plugsmith::nms {

struct List {
  Listing listing;
  int64_t* rows;
  int64_t capacity;  ///< The capacity in rows
  int32_t* count;
  int32_t lines_per_block;
};

/// A block has some lines, and adds up the counts of those before them for itself.
__global__ void __launch_bounds__(kPlainThreads) list_kernel(const Lines lines, const List list) {
  pdl_wait();
  const auto line_count = static_cast<int32_t>(lines.candidates.lines);
  const int32_t first = static_cast<int32_t>(blockIdx.x) * list.lines_per_block;
  int32_t row = 0;
  int32_t total = 0;
  for (int32_t line = threadIdx.x; line < line_count; line += kPlainThreads) {
    row += line < first ? lines.kept_counts[line] : 0;
    total += lines.kept_counts[line];
  }
  row = team_reduce<Sum>(row, kPlainThreads);
  total = team_reduce<Sum>(total, kPlainThreads);

  const int32_t thread = blockIdx.y * kPlainThreads + threadIdx.x;
  const int32_t threads = gridDim.y * kPlainThreads;
  for (int32_t line = first; line < lesser(first + list.lines_per_block, line_count); ++line) {
    const int32_t count = lines.kept_counts[line];
    for (int32_t rank = thread; rank < count; rank += threads) {
      if (list.listing == Listing::kIndices) {
        list.rows[row + rank] = lines.kept(line)[rank];
      } else {
        int64_t* triple = list.rows + int64_t{row + rank} * 3;
        triple[0] = line / lines.classes;
        triple[1] = line % lines.classes;
        triple[2] = lines.kept(line)[rank];
      }
    }
    row += count;
  }
  if (list.listing == Listing::kPadded) {
    for (int64_t index = int64_t{total} * 3 + int64_t{blockIdx.x} * threads + thread; index < list.capacity * 3;
         index += int64_t{gridDim.x} * threads) {
      list.rows[index] = -1;
    }
  } else if (first == 0 && thread == 0) {
    *list.count = total;
  }
}

/// A warp adds a line's kept boxes to its image's. Their positions count through the classes.
__global__ void __launch_bounds__(kPlainThreads)
    pool_kernel(const Problem problem, const Lines lines, const SortLists best) {
  pdl_wait();
  const auto line = static_cast<int32_t>(blockIdx.x * kPlainWarps + threadIdx.x / kWarpSize);
  const int32_t count = line < lines.candidates.lines ? lines.kept_counts[line] : 0;
  if (count == 0) {
    return;
  }
  const int32_t image = line / lines.classes;
  const int32_t label = line % lines.classes;
  const int32_t start = shuffle(lane_index() == 0 ? atomic_add(best.lengths + image, count) : 0, 0);
  PLUGSMITH_UNROLL_BY(4)
  for (int32_t rank = lane_index(); rank < count; rank += kWarpSize) {
    const int32_t box = lines.kept(line)[rank];
    store(best.items(image) + start + rank,
          item_of(problem.score(image, label, box), label * lines.candidates.room + box));
  }
}

PLUGSMITH_DEVICE void put_real(void* reals, DataType type, int64_t index, float value) {
  if (type == DataType::kFloat32) {
    static_cast<float*>(reals)[index] = value;
  } else {
    static_cast<uint16_t*>(reals)[index] = type == DataType::kFloat16 ? Half(value).bits : BFloat16(value).bits;
  }
}

struct Detections {
  void* boxes;  ///< The output boxes, in the input boxes' type
  int32_t* labels;
  int32_t* places;
  bool clip;
};

__global__ void __launch_bounds__(kPlainThreads)
    detections_kernel(const Problem problem, const SortLists best, const Detections out) {
  pdl_wait();
  const int64_t row = int64_t{blockIdx.x} * kPlainThreads + threadIdx.x;
  if (row >= best.lines * best.count) {
    return;
  }
  const int64_t image = row / best.count;
  const bool is_real = row % best.count < best.lengths[image];
  const int32_t position = is_real ? best.positions[row] : -1;
  const int32_t label = is_real ? position / static_cast<int32_t>(problem.count) : -1;
  const int32_t box = is_real ? position % static_cast<int32_t>(problem.count) : -1;
  const int columns = columns_of(problem.options.boxes);
  for (int column = 0; column < columns; ++column) {
    const float value = is_real ? problem.boxes.real(problem.box_at(image, label, box) + column) : 0;
    put_real(out.boxes, problem.boxes.type, row * (columns + 1) + column, out.clip ? fmaxf(fminf(value, 1), 0) : value);
  }
  put_real(out.boxes, problem.boxes.type, row * (columns + 1) + columns,
           is_real ? problem.score(image, label, box) : 0);
  out.labels[row] = label;
  if (out.places != nullptr) {
    out.places[row] = problem.boxes_by_class ? position : box;
  }
}

}  // namespace plugsmith::nms
