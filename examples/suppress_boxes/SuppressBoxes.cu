#include "suppress_boxes_op/arguments.h"

namespace plugsmith::suppress_boxes_op {

constexpr int kThreads = 256;

/// The area that two boxes have in common.
__device__ float common_area(View<const float, 2> boxes, int a, int b) {
  float area = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto low = [&](int box) { return fminf(boxes(box, axis), boxes(box, axis + 2)); };
    const auto high = [&](int box) { return fmaxf(boxes(box, axis), boxes(box, axis + 2)); };
    area *= fmaxf(fminf(high(a), high(b)) - fmaxf(low(a), low(b)), 0);
  }
  return area;
}

/// One block goes down the ranking. Each box that is kept drops the later ones that overlap it.
__global__ void suppress(Arguments<float> args) {
  for (int rank = 0; rank < args.N; ++rank) {
    if (args.is_dropped(rank)) {
      continue;
    }
    const int box = args.order(rank);
    if (threadIdx.x == 0) {
      args.kept(args.kept_count()++) = box;
    }
    for (int later = rank + 1 + threadIdx.x; later < args.N; later += kThreads) {
      const int other = args.order(later);
      const float common = common_area(args.boxes, box, other);
      const float both = common_area(args.boxes, box, box) + common_area(args.boxes, other, other) - common;
      args.is_dropped(later) |= common > args.iou * both;
    }
    __syncthreads();
  }
}

Status enqueue(const Arguments<float>& args) {
  PLUGSMITH_TRY(for_each(args.scores, args.stream, [=] __device__(int box) {
    const auto score = [&](int index) { return fmaxf(args.scores(index), -INFINITY); };  // NaN would have no rank.
    int rank = 0;
    for (int other = 0; other < args.N; ++other) {
      rank += score(other) > score(box) || (score(other) == score(box) && other < box) ? 1 : 0;
    }
    args.order(rank) = box;
    args.is_dropped(rank) = false;
  }));
  return launch(suppress, {1, kThreads, 0, args.stream}, args);
}

}  // namespace plugsmith::suppress_boxes_op
