// Launch a block of 256 threads for each tile of 64 by 64 scores, in a grid of one axis.
#include "similarity/pair.cuh"

constexpr int TILE = 64, SLICE = 16;
// Turned, so that a thread reads its four rows' values at once. The padding spreads the turning writes over the banks.
typedef float Slice[SLICE][TILE + 4];

__device__ void fetch(Slice slice, const T* rows, long long first, long long count, long long dim, int start) {
  const int column = threadIdx.x % SLICE;
  UNROLLED for (int i = 0; i < 4; i++) {
    const int row = threadIdx.x / SLICE + 16 * i;
    slice[column][row] = first + row < count && start + column < dim ? float(rows[(first + row) * dim + start + column]) : 0;
  }
}

extern "C" __global__ void __launch_bounds__(256) similarity_tiled(ARGUMENTS) {
  __shared__ __align__(16) Slice query_slice, vector_slice;
  const unsigned down = (m + TILE - 1) / TILE;
  const long long top = blockIdx.x % down * TILE, left = blockIdx.x / down * TILE;
  const int row = threadIdx.x / 16 * 4, column = threadIdx.x % 16 * 4;
  Pair pairs[4][4];  // only the first row and column have their squares read, so the others cost nothing
  for (int start = 0; start < dim; start += SLICE) {
    fetch(query_slice, queries, top, m, dim, start);
    fetch(vector_slice, vectors, left, n, dim, start);
    __syncthreads();
    UNROLLED for (int k = 0; k < SLICE; k++)
      UNROLLED for (int i = 0; i < 16; i++) pairs[i / 4][i % 4].add(query_slice[k][row + i / 4], vector_slice[k][column + i % 4]);
    __syncthreads();
  }
  UNROLLED for (int i = 0; i < 16; i++) {
    const Pair pair = {pairs[i / 4][i % 4].sum, pairs[i / 4][0].query_squares, pairs[0][i % 4].vector_squares};
    const long long query = top + row + i / 4, vector = left + column + i % 4;
    if (query < m && vector < n) out[query * n + vector] = cut_off(pair.score(), threshold);
  }
}
