// matmul, rung 2 of 7: a block loads square tiles into shared memory, so that each element is fetched once for 32 uses.
//
// Launch it as (a, b, out, m, n, k) with block=1024, and a block for each 32×32 tile of out.

#include "matmul/epilogue.cuh"

constexpr int SIDE = 32;
// The extra column keeps a warp that writes down a column out of a single bank.
typedef TSUM Square[SIDE][SIDE + 1];

// Neighbouring threads read neighbouring addresses, whichever way the factor is stored.
template <bool ALONG_K, class Element>
__device__ void load(Square& to, const Element* from, const Factor& f, int first, int lines, int k, int end) {
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE, line = ALONG_K ? y : x, i = ALONG_K ? x : y;
  to[i][line] = first + line < lines && k + i < end ? widen(from[offset<ALONG_K>(f, first + line, k + i)]) : 0;
}

extern "C" __global__ void __launch_bounds__(SIDE * SIDE)
    matmul_tiled(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  __shared__ Square tile_a, tile_b;
  const Tile tile = locate<SIDE, SIDE>(p, blockIdx.x);
  const int row = threadIdx.x / SIDE, column = threadIdx.x % SIDE, end = tile.begin + tile.depth;
  a += tile.start(p.a), b += tile.start(p.b);

  TSUM sum = 0;
  for (int step = tile.begin; step < end; step += SIDE) {
    load<A_ALONG_K>(tile_a, a, p.a, tile.row, p.m, step, end);
    load<B_ALONG_K>(tile_b, b, p.b, tile.column, p.n, step, end);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SIDE; i++) sum += tile_a[i][row] * tile_b[i][column];
    __syncthreads();
  }
  store<1>(p, out, tile.layer, tile.row + row, tile.column + column, &sum);
}
