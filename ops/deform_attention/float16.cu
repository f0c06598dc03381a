// The kernels for float16 data.
#include "deform_attention/dispatch.cuh"

namespace plugsmith::deform_attention {

template Status run<Half>(const Problem& problem, Stream stream);

}  // namespace plugsmith::deform_attention
