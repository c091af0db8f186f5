// Sums personalisations. Along x are the rows, and along y the blocks that share one. Each writes its own sum.
#define REAL double
#include "rows/shuffle.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) pagerank_totals(const float* rows, double* sums, long long vertices) {
  double sum = 0;
  for (long long v = blockIdx.y * THREADS + threadIdx.x; v < vertices; v += gridDim.y * THREADS) sum += rows[blockIdx.x * vertices + v];
  sum = block_reduce(sum, Add());
  if (threadIdx.x == 0) sums[(long long)blockIdx.x * gridDim.y + blockIdx.y] = sum;
}
