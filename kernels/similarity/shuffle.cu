// Launch up to 32 * m * n threads, in whole warps. Rows must be whole packs of 16 bytes, unless VEC is 1.
#include "similarity/warp.cuh"

extern "C" __global__ void similarity_shuffle(ARGUMENTS) {
  const long long warps = gridDim.x * (long long)blockDim.x / 32, fewer = min(m, n);
  for (long long pair = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32; pair < m * n; pair += warps) {
    // Neighbouring warps share a row of the larger side, which then comes from memory once.
    const long long slow = pair / fewer, fast = pair % fewer, row = m < n ? fast : slow, column = m < n ? slow : fast;
    const float score = warp_pair(queries + row * dim, vectors + column * dim, dim).score();
    if (threadIdx.x % 32 == 0) out[row * n + column] = cut_off(score, threshold);
  }
}
