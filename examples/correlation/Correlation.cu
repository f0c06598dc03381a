#include "correlation_op/arguments.h"

namespace plugsmith::correlation_op {

template <class T>
Status enqueue(const Arguments<T>& args) {
  const int side = 2 * args.radius + 1;
  return for_each(args.cost, args.stream, [=] __device__(int n, int shift, int y, int x) {
    const int other_y = y + shift / side - args.radius;
    const int other_x = x + shift % side - args.radius;
    float sum = 0;
    if (other_y >= 0 && other_y < args.H && other_x >= 0 && other_x < args.W) {
      for (int channel = 0; channel < args.C; ++channel) {
        sum += float(args.a(n, channel, y, x)) * float(args.b(n, channel, other_y, other_x));
      }
    }
    args.cost(n, shift, y, x) = T(sum / float(args.C));
  });
}

}  // namespace plugsmith::correlation_op
