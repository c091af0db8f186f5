#include "layer_norm/affine.cuh"

// A block's three passes over each of its rows. The second and third mostly hit the cache.
__device__ void layer_norm_by_block(const T* x, const WT* weight, const BT* bias, T* out, REAL eps, long long rows,
                                    long long width) {
  for (long long start = blockIdx.x * width; start < rows * width; start += gridDim.x * width) {
    const REAL origin = origin_of(x + start, width);
    REAL sum = 0, squares = 0;
    for (int i = threadIdx.x; i < width; i += THREADS) sum += REAL(x[start + i]) - origin;
    const REAL mean = block_reduce(sum, Add()) / width;
    for (int i = threadIdx.x; i < width; i += THREADS) {
      const REAL deviation = REAL(x[start + i]) - origin - mean;
      squares += deviation * deviation;
    }
    const REAL scale = rsqrt(block_reduce(squares, Add()) / width + eps);
    for (int i = threadIdx.x; i < width; i += THREADS)
      out[start + i] = affine((REAL(x[start + i]) - origin - mean) * scale, weight, bias, i);
  }
}
