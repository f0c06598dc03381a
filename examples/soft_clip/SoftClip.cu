#include "soft_clip_op/arguments.h"

namespace plugsmith::soft_clip_op {

template <class T>
Status enqueue(const Arguments<T>& args) {
  const float scale = 1 / args.limit;  // A division of each element would take longer than its memory.
  const auto clip = [=] __device__(float x) { return tanhf(x * scale) * args.limit; };
  return for_each(args.y, args.stream, clip, args.x);
}

}  // namespace plugsmith::soft_clip_op
