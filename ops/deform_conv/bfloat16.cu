// The kernels for bfloat16 data.
#include "deform_conv/aggregate.cuh"
#include "deform_conv/dispatch.cuh"
#include "plugsmith/device/warpgroup.h"  // Asks for sm_90a

namespace plugsmith::deform_conv {

template Status convolve<BFloat16>(const Convolution& problem);
template Status aggregate<BFloat16>(const Aggregation& problem);

}  // namespace plugsmith::deform_conv
