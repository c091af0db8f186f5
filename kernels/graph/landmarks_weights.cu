// Counts the positive weights in each bin. The word after those gets the greatest fineness of any, as in landmarks_rounding.go.
#include "graph/landmarks_bins.cuh"

extern "C" __global__ void landmarks_weights(const float* __restrict__ weights, int* census, long long edges) {
  __shared__ int counts[BINS + 1];
  for (int i = threadIdx.x; i <= BINS; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  int fineness = 0;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < edges; i += gridDim.x * blockDim.x) {
    const int bits = __float_as_int(weights[i]);
    if (bits == 0) continue;
    atomicAdd(counts + bin_of(weights[i]), 1);
    fineness = max(fineness, 512 - max(bits >> 23, 1) - (__ffs(bits | 1 << 23) - 1));
  }
  atomicMax(counts + BINS, fineness);
  __syncthreads();
  for (int i = threadIdx.x; i < BINS; i += blockDim.x)
    if (counts[i]) atomicAdd(census + i, counts[i]);
  if (threadIdx.x == 0) atomicMax(census + BINS, counts[BINS]);
}
