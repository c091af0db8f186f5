#include "rows/real.cuh"

constexpr int THREADS = 256;

// Combines a value from each of the block's threads by halving, in shared memory: ten barriers.
template <class Combine>
__device__ REAL block_reduce(REAL value, Combine combine) {
  __shared__ REAL values[THREADS];
  __syncthreads();  // the last call's result may still be being read
  values[threadIdx.x] = value;
  for (int half = THREADS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
  }
  __syncthreads();
  return values[0];
}
