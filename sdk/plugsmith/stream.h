// CUDA's stream type, without CUDA's headers.
#pragma once

struct CUstream_st;

namespace plugsmith {

/// The same type as cudaStream_t. On the emulator it is null, or a StreamLog.
using Stream = CUstream_st*;

}  // namespace plugsmith
