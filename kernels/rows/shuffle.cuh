#include "rows/real.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32;

// Combines a value from each of the block's threads. Only one for each warp goes through shared memory: two barriers.
template <class Combine>
__device__ REAL block_reduce(REAL value, Combine combine) {
  __shared__ REAL values[WARPS];
  value = warp_reduce<32>(value, combine);
  __syncthreads();  // the last call's values may still be being read
  if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_reduce<WARPS>(values[threadIdx.x % WARPS], combine);
}
