// The sum over this lane and those below it. The whole warp must call it.
__device__ inline int warp_prefix_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int below = __shfl_up_sync(~0u, value, distance);
    if (threadIdx.x % 32 >= distance) value += below;
  }
  return value;
}

// The sum of the earlier threads' values in a block of whole warps, and of them all. The whole block must call it.
__device__ inline int sum_before(int value, int& total) {
  __shared__ int totals[32];
  const int lane = threadIdx.x % 32, through = warp_prefix_sum(value);
  __syncthreads();  // the last call's totals may still be being read
  if (lane == 31) totals[threadIdx.x / 32] = through;
  __syncthreads();
  const int own = lane < blockDim.x / 32 ? totals[lane] : 0, warps = warp_prefix_sum(own);
  total = __shfl_sync(~0u, warps, 31);
  return __shfl_sync(~0u, warps - own, threadIdx.x / 32) + through - value;
}

__device__ inline int sum_before(int value) {
  int total;
  return sum_before(value, total);
}
