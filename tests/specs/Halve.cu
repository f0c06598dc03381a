#include "halve_op/arguments.h"

namespace plugsmith::halve_op {

Status shapes(Extents& extents) {
  const Shape& input = extents.input_3;
  extents.output = {input[0], input[1], ceil_div(input[2], 2), ceil_div(input[3], 2)};
  return {};
}

template <class T>
Status enqueue(const Arguments<T>& args) {
  return for_each(args.output, args.stream, [=] __device__(int n, int c, int y, int x) {
    args.output(n, c, y, x) = args.input_3(n, c, 2 * y, 2 * x);
  });
}

}  // namespace plugsmith::halve_op
