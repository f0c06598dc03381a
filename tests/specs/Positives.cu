#include "positives_op/arguments.h"

namespace plugsmith::positives_op {

Status enqueue(const Arguments<float>& args) {
  return for_each(args.count, args.stream, [=] __device__() {
    for (int index = 0; index < args.N; ++index) {
      if (args.scores(index) > 0) {
        args.pairs(0, args.count()) = args.scores(index);
        args.pairs(1, args.count()) = -args.scores(index);
        args.indices(args.count()++) = index;
      }
    }
  });
}

}  // namespace plugsmith::positives_op
