#include <numeric>

#include "affine_op/arguments.h"

namespace plugsmith::affine_op {

/// CUDA as it was before plugsmith.
__global__ void affine(const float* __restrict__ x, float* y, int count, float scale, float shift) {
  __shared__ float tile[64];
  const int index = blockIdx.x * 64 + threadIdx.x;
  tile[63 - threadIdx.x] = __ldg(x + min(index, count - 1));
  __syncthreads();
  if (index < count) {
    y[index] = tile[63 - threadIdx.x] * scale + shift;
  }
}

/// Some manners are faults.
Status enqueue(const Arguments<float>& args) {
  const auto count = static_cast<int>(args.x.size());
  float* copy = args.copy.data;
  if (args.manner == "allocates") {
    cudaMalloc(&copy, count * sizeof(float));
  }
  cudaMemcpyAsync(copy, args.x.data, count * sizeof(float), cudaMemcpyDeviceToDevice, args.stream);
  if (args.manner == "waits") {
    cudaStreamSynchronize(args.stream);
  }
  const float sign = args.manner == "negated" ? -1 : 1;
  const auto shift = static_cast<float>(
      std::accumulate(args.terms.all->begin(), args.terms.all->end(), args.shift + (args.wide >> 40)));
  Status status = launch(affine, {dim3(divide_up(count, 64)), 64, 0, args.stream}, copy, args.y.data, count,
                         sign * args.scale, sign * shift);
  if (args.manner == "allocates") {
    cudaFree(copy);
  }
  return status;
}

}  // namespace plugsmith::affine_op
