// A warp turns one stored vector into `width` floats, padded with zeros. With `norms`, it gets a length of 1.
#include "rows/real.cuh"

extern "C" __global__ void pq_widen(float* __restrict__ wide, const T* __restrict__ rows, const float* norms, long long count,
                                    long long dim, long long pitch, long long width) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (row >= count) return;
  const float scale = norms && norms[row] > 0 ? rsqrtf(norms[row]) : 1;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < int(width); i += 32) wide[row * width + i] = i < dim ? float(rows[row * pitch + i]) * scale : 0;
}
