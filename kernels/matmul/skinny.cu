// matmul, rung 4 of 7: for a few rows or columns, where the only cost is reading the other factor once.
// Tiles would be mostly padding here. Instead every thread streams the wide factor, with many loads in flight.
//
// Launch it as (a, b, out, m, n, k) with block=256, and a block for each 1×32 tile of out. n must be a multiple of 4.

#ifndef BM
#define BM 1  // a block's tile
#define BN 32
#define BLOCK 256
#define RUN 4  // elements in a load of the wide factor
#define UNROLL 8
#endif
// The thin factor is a, unless THIN_B is defined.
#ifndef THIN_RUN
#define THIN_RUN 1  // the same for the thin one: 1, or RUN when both run along k
#endif

#include "matmul/epilogue.cuh"

#ifndef THIN_B
#define PICK(if_a_is_thin, otherwise) if_a_is_thin
#else
#define PICK(if_a_is_thin, otherwise) otherwise
#endif
typedef PICK(TA, TB) Thin;
typedef PICK(TB, TA) Wide;
constexpr int FEW = PICK(BM, BN), MANY = PICK(BN, BM);
constexpr bool THIN_ALONG_K = PICK(A_ALONG_K, B_ALONG_K), WIDE_ALONG_K = PICK(B_ALONG_K, A_ALONG_K);

// Each thread has OWN lines of the wide factor, and takes DEEP elements of each at a time. SIDE threads lie side by
// side, and the others follow them along k. Along k a whole warp shares its lines, so that its loads are adjacent.
constexpr int OWN = WIDE_ALONG_K ? (FEW > 2 ? 2 : 1) : RUN, DEEP = WIDE_ALONG_K ? RUN : 1;
constexpr int SIDE = MANY / OWN, BEHIND = BLOCK / SIDE, LANES = WIDE_ALONG_K ? 1 : SIDE;
constexpr int PARTS = BEHIND * LANES / 32;  // warps that share an output
static_assert(LANES <= 32 && PARTS >= 1, "the tile is too wide");

extern "C" __global__ void __launch_bounds__(BLOCK)
    matmul_skinny(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  const Tile tile = locate<BM, BN>(p, blockIdx.x);
  const Factor thin_factor = PICK(p.a, p.b), wide_factor = PICK(p.b, p.a);
  const Thin* thin = PICK(a, b) + tile.start(thin_factor);
  const Wide* wide = PICK(b, a) + tile.start(wide_factor);
  const int side = WIDE_ALONG_K ? threadIdx.x / BEHIND : threadIdx.x % SIDE;
  const int behind = WIDE_ALONG_K ? threadIdx.x % BEHIND : threadIdx.x / SIDE;

  // Lines beyond the edge repeat the last ones, and their sums are dropped.
  const int first = PICK(tile.column, tile.row) + side * OWN, lines = PICK(p.n, p.m);
  constexpr int LOADS = WIDE_ALONG_K ? OWN : 1;
  TSUM sums[FEW][OWN] = {};
  const int end = tile.begin + tile.depth;
  for (int start = tile.begin + behind * DEEP; start < end; start += UNROLL * BEHIND * DEEP) {
    Run<Wide, RUN> held[UNROLL][LOADS];
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      const int at = min(start + u * BEHIND * DEEP, end - DEEP);
#pragma unroll
      for (int j = 0; j < LOADS; j++) {
        const int line = min(first + j, lines - (WIDE_ALONG_K ? 1 : RUN));
        held[u][j] = *(const Run<Wide, RUN>*)(wide + offset<WIDE_ALONG_K>(wide_factor, line, at));
      }
    }
#pragma unroll
    for (int u = 0; u < UNROLL; u++) {
      const bool inside = start + u * BEHIND * DEEP < end;
      const int at = min(start + u * BEHIND * DEEP, end - DEEP);
#pragma unroll
      for (int r = 0; r < FEW; r++) {
        const int line = min(PICK(tile.row, tile.column) + r, PICK(p.m, p.n) - 1);
        Run<Thin, THIN_RUN> factors[DEEP / THIN_RUN];
#pragma unroll
        for (int i = 0; i < DEEP; i += THIN_RUN)
          factors[i / THIN_RUN] = *(const Run<Thin, THIN_RUN>*)(thin + offset<THIN_ALONG_K>(thin_factor, line, at + i));
#pragma unroll
        for (int i = 0; i < DEEP; i++) {
#pragma unroll
          for (int j = 0; j < OWN; j++) {
            const Wide other = WIDE_ALONG_K ? held[u][j % LOADS].at[i] : held[u][0].at[j % RUN];
            if (inside) sums[r][j] += widen(factors[i / THIN_RUN].at[i % THIN_RUN]) * widen(other);
          }
        }
      }
    }
  }

  __shared__ TSUM parts[PARTS][FEW * MANY];
#pragma unroll
  for (int r = 0; r < FEW; r++) {
#pragma unroll
    for (int j = 0; j < OWN; j++) {
      TSUM sum = sums[r][j];
#pragma unroll
      for (int apart = 16; apart >= LANES; apart /= 2) sum += __shfl_xor_sync(~0u, sum, apart);
      if (threadIdx.x % 32 < LANES) parts[threadIdx.x / 32 % PARTS][r * MANY + side * OWN + j] = sum;
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < FEW * MANY; i += BLOCK) {
    TSUM sum = 0;
#pragma unroll
    for (int part = 0; part < PARTS; part++) sum += parts[part][i];
    store<1>(p, out, tile.layer, tile.row + PICK(i / MANY, i % MANY), tile.column + PICK(i % MANY, i / MANY), &sum);
  }
}
