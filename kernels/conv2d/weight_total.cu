// Adds up the partial sums of a filter's gradient, which are (parts, taps), in a fixed order.
// Launch it with 1,024 threads a block, of which blockDim.x take neighbouring taps. Both sides are powers of two.

#ifndef WT
#define WT float
#endif

#include "common/types.cuh"

extern "C" __global__ void __launch_bounds__(1024)
    conv2d_weight_total(const float* __restrict__ partial, WT* __restrict__ out, long long parts, long long taps) {
  __shared__ float sums[1024];
  const long long tap = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  float* const own = sums + threadIdx.y * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma unroll 8
  for (long long part = threadIdx.y; part < (tap < taps ? parts : 0); part += blockDim.y) sum += partial[part * taps + tap];
  *own = sum;
  for (unsigned by = blockDim.y / 2; by > 0; by /= 2) {
    __syncthreads();
    if (threadIdx.y < by) *own += own[by * blockDim.x];
  }
  if (threadIdx.y == 0 && tap < taps) out[tap] = WT(*own);
}
