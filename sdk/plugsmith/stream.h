// CUDA's stream type, without CUDA's headers.
#pragma once

struct CUstream_st;

namespace plugsmith {

/// The same type as cudaStream_t. The emulator ignores it.
using Stream = CUstream_st*;

}  // namespace plugsmith
