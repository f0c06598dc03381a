// The inputs and outputs of NVIDIA's detection plugins: anchors before the suppression, and four or five tensors after.
#pragma once

#include "nms/outputs.cuh"

namespace plugsmith::nms {

struct Decoding {
  Untyped boxes;
  Untyped anchors;
  int32_t count;             ///< Of all boxes
  int32_t boxes_per_anchor;  ///< The classes, if each has its own boxes
  int32_t anchor_count;      ///< If the images share them, they repeat.
  bool has_centres;
  float* decoded;
};

/// Corners are put in order, and added to the anchor's. A centre and a size scale with the anchor's size.
__global__ void __launch_bounds__(kPlainThreads) decode_kernel(const Decoding job) {
  const int64_t box = int64_t{blockIdx.x} * kPlainThreads + threadIdx.x;
  if (box >= job.count) {
    return;
  }
  float in[4];
  float anchor[4];
  job.boxes.read(in, [&](int column) { return box * 4 + column; });
  job.anchors.read(anchor, [&](int column) { return box / job.boxes_per_anchor % job.anchor_count * 4 + column; });
  for (int low = 0, high = 2; low < 2; ++low, ++high) {
    job.decoded[box * 4 + low] = job.has_centres ? fmaf(in[low], anchor[high], anchor[low])
                                                 : fminf(in[low], in[high]) + fminf(anchor[low], anchor[high]);
    job.decoded[box * 4 + high] =
        job.has_centres ? anchor[high] * expf(in[high]) : fmaxf(in[low], in[high]) + fmaxf(anchor[low], anchor[high]);
  }
}

struct Report {
  Reporting how;
  DataType box_type;
  int32_t* counts;
  void* boxes;
  void* scores;
  void* labels;
  int32_t* places;
};

__global__ void __launch_bounds__(kPlainThreads)
    report_kernel(const Problem problem, const SortLists best, const Report out) {
  pdl_wait();
  const int64_t row = int64_t{blockIdx.x} * kPlainThreads + threadIdx.x;
  if (row >= best.lines * best.count) {
    return;
  }
  const int64_t image = row / best.count;
  if (row % best.count == 0) {
    out.counts[image] = lesser(best.lengths[image], best.count);
  }
  const int columns = columns_of(problem.options.boxes);
  float box[5] = {};
  float score = 0;
  int32_t label = out.how.real_labels ? -1 : 0;
  int32_t place = 0;
  if (row % best.count < best.lengths[image]) {
    const int32_t line = best.positions[row] / static_cast<int32_t>(problem.count);
    const int32_t position = best.positions[row] % static_cast<int32_t>(problem.count);
    problem.boxes.read(box,
                       [&](int column) { return problem.box_at(image, line, position) + lesser(column, columns - 1); });
    score = problem.score(image, line, position);
    score = out.how.sigmoid ? 1 / (1 + expf(-score)) : score;
    label = line + position % problem.merged_classes;
    place = position / problem.merged_classes;
  }
  for (int low = 0; low < 2 && problem.options.boxes == Boxes::kCentres; ++low) {
    const float reach = box[low + 2] / 2;
    box[low + 2] = box[low] + reach;
    box[low] -= reach;
  }
  PLUGSMITH_UNROLL
  for (int column = 0; column < 5; ++column) {
    if (column < columns) {
      put_real(out.boxes, out.box_type, row * columns + column,
               out.how.clip ? fmaxf(fminf(box[column], 1), 0) : box[column]);
    }
  }
  put_real(out.scores, problem.scores.type, row, score);
  if (out.how.real_labels) {
    put_real(out.labels, out.box_type, row, static_cast<float>(label));
  } else {
    static_cast<int32_t*>(out.labels)[row] = label;
  }
  if (out.places != nullptr) {
    out.places[row] = place;
  }
}

}  // namespace plugsmith::nms
