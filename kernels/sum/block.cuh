#include "sum/pieces.cuh"

__device__ void sum_by_block(const T* x, OUT* out, long long results, long long length, long long inner, long long piece) {
  for (long long result = blockIdx.x; result < results; result += gridDim.x) {
    const Piece ours(result, length, inner, piece);
    REAL total = 0;
    for (long long i = ours.start + threadIdx.x * inner; i < ours.end; i += THREADS * inner) total += (REAL)x[i];
    total = block_reduce(total, Add());
    if (threadIdx.x == 0) out[result] = (OUT)total;
  }
}
