// matmul, rung 3 of 7: each thread keeps a block of outputs in registers, so that each shared load feeds many
// multiplies. The next slice travels from global memory while this one is multiplied. It is the last rung for float32.
//
// Launch it as (a, b, out, m, n, k) with block=128, and a block for each 128×128 tile of out.
// n and k must be multiples of 4.

#ifndef BM
#define BM 128  // a block's tile
#define BN 128
#define BK 8
#define TM 16  // a thread's
#define TN 8
#define MIN_BLOCKS 2
#endif

#include "matmul/epilogue.cuh"
#include "matmul/reader.cuh"

constexpr int DOWN = BM / TM, ACROSS = BN / TN, THREADS = DOWN * ACROSS;
typedef Run<TSUM, 4> Four;

// Slices are kept as [k][line], whichever way the factor is stored. The padding spreads a transposing write over the banks.
template <class Element, bool ALONG_K, int LINES> struct Slices {
  typedef Reader<Element, ALONG_K, LINES, BK, 4, THREADS> Source;
  Four at[2][BK][LINES / 4 + 1];

  __device__ void put(int buffer, const typename Source::Piece (&held)[Source::COUNT]) {
#pragma unroll
    for (int i = 0; i < Source::COUNT; i++) {
      const int x = Source::x(), y = Source::y(i);
      Four four;
#pragma unroll
      for (int j = 0; j < 4; j++) {
        four.at[j] = widen(held[i].at[j]);
        if (ALONG_K) ((TSUM*)at[buffer][4 * x + j])[y] = four.at[j];
      }
      if (!ALONG_K) at[buffer][y][x] = four;
    }
  }

  // A thread's lines come in fours that lie far apart, so that a warp reads one unbroken range.
  template <int FOURS> __device__ void get(Four (&to)[FOURS], int buffer, int k, int thread) const {
#pragma unroll
    for (int i = 0; i < FOURS; i++) to[i] = at[buffer][k][thread + i * (LINES / 4 / FOURS)];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    matmul_registers(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  if (p.splits > 1) allow_next_kernel();
  typedef Slices<TA, A_ALONG_K, BM> A;
  typedef Slices<TB, B_ALONG_K, BN> B;
  __shared__ A slices_a;
  __shared__ B slices_b;
  const Tile tile = locate<BM, BN>(p, blockIdx.x);
  A::Source reader_a(a, p.a, tile, tile.row, p.m);
  B::Source reader_b(b, p.b, tile, tile.column, p.n);
  A::Source::Piece held_a[A::Source::COUNT];
  B::Source::Piece held_b[B::Source::COUNT];

  // A warp is 4 threads down by 8 across, in a zigzag that lets pairs of lanes share their loads.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int y = warp / (ACROSS / 8) * 4 + lane / 16 * 2 + lane % 2, x = warp % (ACROSS / 8) * 8 + lane / 2 % 8;

  TSUM sums[TM][TN] = {};
  Four from_a[2][TM / 4], from_b[2][TN / 4];
  reader_a.fetch(held_a), reader_b.fetch(held_b);
  slices_a.put(0, held_a), slices_b.put(0, held_b);
  __syncthreads();
  slices_a.get(from_a[0], 0, 0, y), slices_b.get(from_b[0], 0, 0, x);

  for (int left = tile.depth, buffer = 0; left > 0; left -= BK) {
    reader_a.fetch(held_a), reader_b.fetch(held_b);
#pragma unroll
    for (int i = 0; i < BK; i++) {
      if (i == BK - 1) {
        buffer ^= 1;
        slices_a.put(buffer, held_a), slices_b.put(buffer, held_b);
        __syncthreads();
      }
      slices_a.get(from_a[~i & 1], buffer, (i + 1) % BK, y), slices_b.get(from_b[~i & 1], buffer, (i + 1) % BK, x);
#pragma unroll
      for (int r = 0; r < TM; r++) {
#pragma unroll
        for (int step = 0; step < TN; step++) {
          const int c = r % 2 ? TN - 1 - step : step;  // back and forth, so that one operand is always reused
          sums[r][c] += from_a[i & 1][r / 4].at[r % 4] * from_b[i & 1][c / 4].at[c % 4];
        }
      }
    }
  }

#pragma unroll
  for (int r = 0; r < TM; r++) {
#pragma unroll
    for (int c = 0; c < TN; c += 4)
      store<4>(p, out, tile.layer, tile.row + r / 4 * 4 * DOWN + 4 * y + r % 4, tile.column + c * ACROSS + 4 * x, &sums[r][c]);
  }
}
