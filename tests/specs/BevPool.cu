#include "bev_pool_op/arguments.h"

namespace plugsmith::bev_pool_op {

Status enqueue(const Arguments<float>& args) {
  cudaMemsetAsync(args.bev.data, 0, args.bev.size() * sizeof(float), args.stream);
  return for_each(args.R * args.C, args.stream, [=] __device__(int item) {
    const int point = item / args.C;
    const int cell = args.ranks_bev(point);
    atomicAdd(&args.bev(0, cell / args.grid[2] / args.grid[1], cell / args.grid[2] % args.grid[1], cell % args.grid[2],
                        item % args.C),
              args.depth(args.ranks_depth(point)) * args.features(args.ranks_features(point), item % args.C));
  });
}

}  // namespace plugsmith::bev_pool_op
