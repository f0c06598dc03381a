// The kernels for float16 data.
#include "grid_sample/dispatch.cuh"
#include "grid_sample/warp.cuh"

namespace plugsmith::grid_sample {

template Status run<Half>(const Problem& problem);
template Status run_warp<Half>(const Problem& problem);

}  // namespace plugsmith::grid_sample
