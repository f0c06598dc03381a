// The kernels for float32 data.
#include "deform_conv/aggregate.cuh"
#include "deform_conv/dispatch.cuh"

namespace plugsmith::deform_conv {

template Status convolve<float>(const Convolution& problem);
template Status aggregate<float>(const Aggregation& problem);

}  // namespace plugsmith::deform_conv
