// Rotates queries or centroids, less a centre, in float32. A warp finds one component of ROWS of them.
#include <cuda_fp16.h>

#include "rows/real.cuh"

constexpr int ROWS = 4;

extern "C" __global__ void pq_rotate(float* turned, const float* __restrict__ rows, const float* __restrict__ centre,
                                     const __half* __restrict__ rotation, long long count, long long width, long long components) {
  const long long warp = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32, first = warp / components * ROWS, component = warp % components;
  if (first >= count) return;
  float sums[ROWS] = {};
#pragma unroll 4
  for (int i = threadIdx.x % 32; i < int(width); i += 32) {
    const float weight = rotation[component * width + i], middle = centre[i];
    UNROLLED for (int r = 0; r < ROWS; r++) sums[r] = fmaf(rows[min(first + r, count - 1) * width + i] - middle, weight, sums[r]);
  }
  UNROLLED for (int r = 0; r < ROWS; r++) {
    const float sum = warp_reduce<32>(sums[r], Add());
    if (threadIdx.x % 32 == 0 && first + r < count) turned[(first + r) * components + component] = sum;
  }
}
