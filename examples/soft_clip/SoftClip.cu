#include "soft_clip_op/arguments.h"

namespace plugsmith::soft_clip_op {

template <class T>
Status enqueue(const Arguments<T>& args) {
  return for_each(args.y, args.stream,
                  [=] __device__(int64_t i) { args.y(i) = T(tanhf(float(args.x(i)) / args.limit) * args.limit); });
}

}  // namespace plugsmith::soft_clip_op
