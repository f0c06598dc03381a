// The kernels for bfloat16 data.
#include "deform_attention/dispatch.cuh"

namespace plugsmith::deform_attention {

template Status run<BFloat16>(const Problem& problem, Stream stream);

}  // namespace plugsmith::deform_attention
