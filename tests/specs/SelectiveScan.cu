#include "selective_scan_op/arguments.h"

namespace plugsmith::selective_scan_op {

Status enqueue(const Arguments<float>& args) {
  return for_each(args.B_2 * args.D, args.stream, [=] __device__(int row) {
    const int b = row / args.D;
    const int d = row % args.D;
    float state = 0;
    for (int step = 0; step < args.L; ++step) {
      const float u = args.u(b, d, step);
      state = expf(args.delta(b, d, step) * args.A(d, 0)) * state + args.delta(b, d, step) * args.B(b, 0, step) * u;
      const float sum = args.C(b, 0, step) * state + (args.skip.data != nullptr ? args.skip(d) * u : 0);
      args.y(b, d, step) = sum * (args.gate.data != nullptr ? args.gate(b, d, step) : 1);
    }
  });
}

}  // namespace plugsmith::selective_scan_op
