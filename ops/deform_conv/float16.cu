// The kernels for float16 data.
#include "deform_conv/aggregate.cuh"
#include "deform_conv/dispatch.cuh"
#include "plugsmith/device/warpgroup.h"  // Asks for sm_90a

namespace plugsmith::deform_conv {

template Status convolve<Half>(const Convolution& problem);
template Status aggregate<Half>(const Aggregation& problem);

}  // namespace plugsmith::deform_conv
