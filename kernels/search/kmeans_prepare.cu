#include <cuda_fp16.h>

#include "rows/real.cuh"

// A warp writes one row, less the centre, as float16 values of at most 1 and a scale. Rows are at `addresses`, or else
// dense. The centre and the last three results may be null.
extern "C" __global__ void kmeans_prepare(const T* const* addresses, const T* dense, long long count, long long dim,
                                          const float* __restrict__ centre, __half* __restrict__ halves, long long pitch,
                                          float* scales, float* biases, double* inverse_norms) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (row >= count) return;
  const T* __restrict__ x = addresses ? addresses[row] : dense + row * dim;
  const auto at = [&](int i) { return float(x[i]) - (centre ? centre[i] : 0.f); };
  float scale = 1e-37f, squares = 0;
#pragma unroll 8
  for (int i = lane; i < dim; i += 32) scale = fmaxf(scale, fabsf(at(i)));
  scale = warp_reduce<32>(scale, Larger());
  const float shrink = 1 / scale;
#pragma unroll 8
  for (int i = lane; i < dim; i += 32) {
    const float value = at(i) * shrink;
    halves[row * pitch + i] = value;
    squares += value * value;
  }
  squares = warp_reduce<32>(squares, Add());
  if (lane > 0) return;
  if (scales) scales[row] = scale;
  if (biases) biases[row] = -0.5f * squares * scale * scale;
  if (inverse_norms) inverse_norms[row] = squares > 0 ? double(shrink) * rsqrtf(squares) : 0;
}
