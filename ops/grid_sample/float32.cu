// The kernels for float32 data.
#include "grid_sample/dispatch.cuh"
#include "grid_sample/warp.cuh"

namespace plugsmith::grid_sample {

template Status run<float>(const Problem& problem);
template Status run_warp<float>(const Problem& problem);

}  // namespace plugsmith::grid_sample
