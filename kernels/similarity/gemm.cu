// The product itself is matmul's, whose rungs gogpu.source gives. These are the kernels around it.
// For cosine, the lengths become its scales. For L2, it gives q·v, and |q - v|² is |q|² + |v|² - 2 q·v.
#include "similarity/warp.cuh"

// Launch a warp for each query and each vector. It writes 1 / |x| for cosine, and |x|² for L2.
extern "C" __global__ void similarity_lengths(const T* __restrict__ queries, const T* __restrict__ vectors, float* of_queries,
                                              float* of_vectors, long long m, long long n, long long dim) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (row >= m + n) return;
  const T* x = row < m ? queries + row * dim : vectors + (row - m) * dim;
  float squares = 0;
#pragma unroll 4
  for (int i = threadIdx.x % 32 * VEC; i < int(dim); i += 32 * VEC) {
    Pack<T, VEC> pack;
    pack.load<false>(x + i);
    UNROLLED for (int j = 0; j < VEC; j++) squares += pack[j] * pack[j];
  }
  squares = warp_reduce<32>(squares, Add());
  if (threadIdx.x % 32 == 0) *(row < m ? of_queries + row : of_vectors + row - m) = METRIC == COSINE ? inverse_length(squares) : squares;
}

// Turns products into distances, in place. Launch a warp for each 256 of them, counting a row at a time.
// The subtraction cancels when two rows are much nearer to each other than to the origin, so those are summed afresh.
extern "C" __global__ void similarity_gemm(ARGUMENTS, const float* __restrict__ of_queries, const float* __restrict__ of_vectors) {
  constexpr int EACH = 8;
  constexpr float NEAR = 1.f / 32;
  const long long warp = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32, across = (n + 32 * EACH - 1) / (32 * EACH);
  const long long row = warp / across;
  const int first = warp % across * 32 * EACH, lane = threadIdx.x % 32;
  if (row >= m) return;
  out += row * n + first;
  const int count = min(n - first, 32ll * EACH);
  float products[EACH];
  UNROLLED for (int i = 0; i < EACH; i++) products[i] = 32 * i + lane < count ? out[32 * i + lane] : 0;
  unsigned doubtful = 0;
  UNROLLED for (int i = 0; i < EACH; i++) {
    if (32 * i + lane >= count) break;
    const float lengths = of_queries[row] + of_vectors[first + 32 * i + lane], distance = lengths - 2 * products[i];
    if (distance > NEAR * lengths) out[32 * i + lane] = cut_off(distance, threshold);
    else doubtful |= 1 << i;
  }
  for (unsigned lanes; (lanes = __ballot_sync(~0u, doubtful));) {
    const int owner = __ffs(lanes) - 1, at = 32 * (__ffs(__shfl_sync(~0u, doubtful, owner)) - 1) + owner;
    const float distance = warp_pair(queries + row * dim, vectors + (first + at) * dim, dim).sum;
    if (lane == owner) out[at] = cut_off(distance, threshold), doubtful &= doubtful - 1;
  }
}
