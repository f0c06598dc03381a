// The kernels for bfloat16 data.
#include "grid_sample/dispatch.cuh"
#include "grid_sample/warp.cuh"

namespace plugsmith::grid_sample {

template Status run<BFloat16>(const Problem& problem);
template Status run_warp<BFloat16>(const Problem& problem);

}  // namespace plugsmith::grid_sample
