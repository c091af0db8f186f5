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
// side, and BEHIND one behind another along k. Neighbouring lanes run whichever way the wide factor is stored.
constexpr int OWN = WIDE_ALONG_K ? (FEW > 2 ? 2 : 1) : RUN, DEEP = WIDE_ALONG_K ? RUN : 1;
constexpr int SIDE = MANY / OWN, BEHIND = BLOCK / SIDE, STEP = BEHIND * DEEP;
constexpr int PARTS = ((WIDE_ALONG_K ? BEHIND : BLOCK) + 31) / 32;  // warps that share an output
static_assert(WIDE_ALONG_K || SIDE <= 32, "a warp must span the tile");
// The bits in which lanes that share an output differ.
constexpr int SHARERS = (WIDE_ALONG_K ? BEHIND - 1 : -SIDE) & 31;

struct Lines {
  const Thin* thin[FEW];
  const Wide* wide[WIDE_ALONG_K ? OWN : 1];
  Factor thin_factor, wide_factor;

  // Adds COUNT of the thread's steps, with all their loads of the wide factor started first.
  template <int COUNT> __device__ void add(TSUM (&sums)[FEW][OWN], int k) const {
    constexpr int LOADS = sizeof wide / sizeof *wide;
    Run<Wide, RUN> held[COUNT][LOADS];
#pragma unroll
    for (int i = 0; i < COUNT * LOADS; i++)
      held[i / LOADS][i % LOADS] = *(const Run<Wide, RUN>*)(wide[i % LOADS] + offset<WIDE_ALONG_K>(wide_factor, 0, k + i / LOADS * STEP));
#pragma unroll
    for (int u = 0; u < COUNT; u++) {
#pragma unroll
      for (int r = 0; r < FEW; r++) {
#pragma unroll
        for (int first = 0; first < DEEP; first += THIN_RUN) {
          const auto few = *(const Run<Thin, THIN_RUN>*)(thin[r] + offset<THIN_ALONG_K>(thin_factor, 0, k + u * STEP + first));
#pragma unroll
          for (int i = 0; i < THIN_RUN * OWN; i++) {
            const int deep = i / OWN, line = i % OWN;
            sums[r][line] += widen(few.at[deep]) * widen(held[u][line % LOADS].at[WIDE_ALONG_K ? first + deep : line]);
          }
        }
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(BLOCK, 1)
    matmul_skinny(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  if (p.splits > 1) allow_next_kernel();
  const Tile tile = locate<BM, BN>(p, blockIdx.x);
  const int side = WIDE_ALONG_K ? threadIdx.x / BEHIND : threadIdx.x % SIDE;
  const int behind = WIDE_ALONG_K ? threadIdx.x % BEHIND : threadIdx.x / SIDE;

  // Lines beyond the edge repeat the last ones, and their sums are dropped.
  Lines lines = {{}, {}, PICK(p.a, p.b), PICK(p.b, p.a)};
  int next = PICK(tile.row, tile.column);
  for (auto& line : lines.thin)
    line = PICK(a, b) + tile.start(lines.thin_factor) + offset<THIN_ALONG_K>(lines.thin_factor, min(next++, PICK(p.m, p.n) - 1), 0);
  next = PICK(tile.column, tile.row) + side * OWN;
  const int last = PICK(p.n, p.m) - (WIDE_ALONG_K ? 1 : RUN);
  for (auto& line : lines.wide)
    line = PICK(b, a) + tile.start(lines.wide_factor) + offset<WIDE_ALONG_K>(lines.wide_factor, min(next++, last), 0);

  TSUM sums[FEW][OWN] = {};
  const int end = tile.begin + tile.depth;
  int at = tile.begin + behind * DEEP;
#pragma unroll 1
  for (; at + (UNROLL - 1) * STEP < end; at += UNROLL * STEP) lines.add<UNROLL>(sums, at);
#pragma unroll 2
  for (; at < end; at += STEP) lines.add<1>(sums, at);

  __shared__ TSUM parts[PARTS][FEW * MANY];
#pragma unroll
  for (int r = 0; r < FEW; r++) {
#pragma unroll
    for (int j = 0; j < OWN; j++) {
      TSUM sum = sums[r][j];
#pragma unroll
      for (int apart = 16; apart > 0; apart /= 2)
        if (apart & SHARERS) sum += __shfl_xor_sync(~0u, sum, apart);
      if (!(threadIdx.x & SHARERS)) parts[threadIdx.x / 32 % PARTS][r * MANY + side * OWN + j] = sum;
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
