// What nvcc and the emulator share: the few spellings that differ between them, and the size of a warp.
#pragma once

#ifdef __CUDACC__
#define PLUGSMITH_HOST_DEVICE __host__ __device__ __forceinline__
#define PLUGSMITH_DEVICE __device__ __forceinline__
#else
#define PLUGSMITH_HOST_DEVICE inline
#define PLUGSMITH_DEVICE inline
#endif

#ifdef __CUDA_ARCH__
#define PLUGSMITH_PRAGMA(text) _Pragma(#text)
#define PLUGSMITH_UNROLL _Pragma("unroll")
#define PLUGSMITH_UNROLL_BY(count) PLUGSMITH_PRAGMA(unroll count)
#define PLUGSMITH_NO_UNROLL _Pragma("unroll 1")
#else
#define PLUGSMITH_UNROLL
#define PLUGSMITH_UNROLL_BY(count)
#define PLUGSMITH_NO_UNROLL
#endif

namespace plugsmith {

constexpr int kWarpSize = 32;

}  // namespace plugsmith
