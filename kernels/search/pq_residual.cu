// A warp writes one row, less its list's centroid, as float16 values of at most 1 and a scale, for the tensor cores.
#include <cuda_fp16.h>

#include "rows/real.cuh"

extern "C" __global__ void pq_residual(__half* __restrict__ halves, float* scales, const float* __restrict__ rows, long long stride,
                                       const int* labels, const float* __restrict__ centroids, long long count, long long width) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (row >= count) return;
  rows += row * stride, centroids += labels[row] * width;
  float scale = 1e-37f;
#pragma unroll 8
  for (int i = lane; i < int(width); i += 32) scale = fmaxf(scale, fabsf(rows[i] - centroids[i]));
  scale = warp_reduce<32>(scale, Larger());
  const float shrink = 1 / scale;
#pragma unroll 8
  for (int i = lane; i < int(width); i += 32) halves[row * width + i] = (rows[i] - centroids[i]) * shrink;
  if (lane == 0) scales[row] = scale;
}
