#include "masked_op/arguments.h"

namespace plugsmith::masked_op {

template <class Mask>
Status enqueue(const Arguments<Mask>& args) {
  return for_each(args.y, args.stream, [=] __device__(int i) {
    args.y(i) = args.x(i) * float(args.mask(i));
    args.is_kept(i) = float(args.mask(i)) != 0 ? 1 : 0;
  });
}

}  // namespace plugsmith::masked_op
