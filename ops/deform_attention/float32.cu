// The kernels for float32 data.
#include "deform_attention/dispatch.cuh"

namespace plugsmith::deform_attention {

template Status run<float>(const Problem& problem, Stream stream);

}  // namespace plugsmith::deform_attention
