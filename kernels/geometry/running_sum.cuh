// The sum of this lane's value and those before it. The whole warp must call it.
__device__ inline int warp_running_sum(int value) {
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(~0u, value, distance);
    if (threadIdx.x % 32 >= distance) value += earlier;
  }
  return value;
}
