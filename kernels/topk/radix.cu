// The topk ladder:
//   radix     a block for each row counts keys by their leading digit, and narrows in on the k-th: a few passes
//   filtered  one pass, which keeps only what beats the k-th so far; long rows are shared among blocks
//   shuffle   for short rows: a warp holds the row in registers, and takes its best k times
//
// Launch a block of 256 threads for each row, with shared memory for `most` entries of 8 bytes, or 16 for 64-bit
// types. `most` is at least k.
#include "topk/order.cuh"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
    topk_radix(const T* __restrict__ x, T* values, long long* indices, long long length, long long k, long long most) {
  extern __shared__ Entry best[];
  __shared__ SelectSpace<THREADS> space;
  const T* row = x + blockIdx.x * length;
  block_top(space, length, k, most, [&](int i) { return key_for(row[i]); }, [](int i) { return unsigned(i); }, best);
  for (int i = threadIdx.x; i < k; i += THREADS) {
    values[blockIdx.x * k + i] = row[best[i].tie];
    indices[blockIdx.x * k + i] = best[i].tie;
  }
}
