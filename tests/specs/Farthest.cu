#include "farthest_op/arguments.h"

namespace plugsmith::farthest_op {

Status enqueue(const Arguments<float>& args) {
  return for_each(args.B, args.stream, [=] __device__(int b) {
    for (int step = 0, last = 0; step < 4; ++step) {
      args.picked(b, step) = last;
      int best = 0;
      for (int point = 0; point < args.N; ++point) {
        float distance = 0;
        for (int axis = 0; axis < 3; ++axis) {
          distance = fmaxf(distance, fabsf(args.points(b, point, axis) - args.points(b, last, axis)));
        }
        args.distances(b, point) = step == 0 ? distance : fminf(distance, args.distances(b, point));
        best = args.distances(b, point) > args.distances(b, best) ? point : best;
      }
      last = best;
    }
  });
}

}  // namespace plugsmith::farthest_op
