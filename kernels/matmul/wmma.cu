// matmul, rung 5 of 7: tensor cores, through CUDA's portable fragments. A warp multiplies 16×16 blocks in one call.
//
// Launch it as (a, b, out, m, n, k) on float16, with block=256, and a block for each 128×128 tile of out.
// n and k must be multiples of 8.

#include <mma.h>

#ifndef MIN_BLOCKS
#define MIN_BLOCKS 2  // on an SM, which limits the registers
#endif

#include "matmul/tensor_cores.cuh"
#include "matmul/reader.cuh"

static_assert(ELEMENT_BYTES == 2 || (A_ALONG_K && B_ALONG_K), "only 16-bit factors may be stored across k");

using namespace nvcuda::wmma;

constexpr int SIDE = 128, THREADS = 256, WARP_ROWS = 64, WARP_COLUMNS = 32;
constexpr int V = 16 / ELEMENT_BYTES, DEPTH = 4 * V;

#if ELEMENT_BYTES == 4
typedef precision::tf32 Input;
constexpr int STEP = 8;
#else
typedef TA Input;
constexpr int STEP = 16;
#endif

template <bool ROW_MAJOR> struct Order { typedef row_major type; };
template <> struct Order<false> { typedef col_major type; };

// A slice keeps the factor's own order. One more run in each row puts a fragment's rows in different banks.
template <bool ALONG_K> struct alignas(32) Slice {
  typedef Reader<TA, ALONG_K, SIDE, DEPTH, V, THREADS, uint4> Source;
  typename Source::Piece at[Source::ROWS][Source::ACROSS + 1];

  __device__ void put(const typename Source::Piece (&held)[Source::COUNT]) {
#pragma unroll
    for (int i = 0; i < Source::COUNT; i++) at[Source::y(i)][Source::x()] = held[i];
  }

  template <class Fragment> __device__ void get(Fragment& to, int line, int k) const {
    load_matrix_sync(to, (const TA*)(ALONG_K ? &at[line][k / V] : &at[k][line / V]), (Source::ACROSS + 1) * V);
#if ELEMENT_BYTES == 4
    for (float& x : to.x) x = __float_to_tf32(x);
#endif
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    matmul_wmma(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  if (p.splits > 1) allow_next_kernel();
  typedef Slice<A_ALONG_K> A;
  typedef Slice<B_ALONG_K> B;
  __shared__ A slices_a[2];
  __shared__ B slices_b[2];
  const Tile tile = locate<SIDE, SIDE>(p, blockIdx.x);
  A::Source reader_a(a, p.a, tile, tile.row, p.m);
  B::Source reader_b(b, p.b, tile, tile.column, p.n);
  A::Source::Piece held_a[A::Source::COUNT];
  B::Source::Piece held_b[B::Source::COUNT];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, top = warp % 2 * WARP_ROWS, left = warp / 2 * WARP_COLUMNS;

  fragment<accumulator, 16, 16, STEP, TSUM> sums[WARP_ROWS / 16][WARP_COLUMNS / 16];
  for (auto& row : sums)
    for (auto& sum : row) fill_fragment(sum, 0);

  reader_a.fetch(held_a), reader_b.fetch(held_b);
  for (int done = 0, buffer = 0; done < tile.depth; done += DEPTH, buffer ^= 1) {
    slices_a[buffer].put(held_a), slices_b[buffer].put(held_b);
    __syncthreads();
    reader_a.fetch(held_a), reader_b.fetch(held_b);
#pragma unroll
    for (int i = 0; i < DEPTH; i += STEP) {
      fragment<matrix_a, 16, 16, STEP, Input, Order<A_ALONG_K>::type> from_a;
      fragment<matrix_b, 16, 16, STEP, Input, Order<!B_ALONG_K>::type> from_b[WARP_COLUMNS / 16];
#pragma unroll
      for (int c = 0; c < WARP_COLUMNS / 16; c++) slices_b[buffer].get(from_b[c], left + 16 * c, i);
#pragma unroll
      for (int r = 0; r < WARP_ROWS / 16; r++) {
        slices_a[buffer].get(from_a, top + 16 * r, i);
#pragma unroll
        for (int c = 0; c < WARP_COLUMNS / 16; c++) mma_sync(sums[r][c], from_a, from_b[c], sums[r][c]);
      }
    }
  }

  // Which thread holds which element of a fragment is not documented, so the sums pass through shared memory.
  __syncthreads();
  TSUM* square = (TSUM*)slices_a + warp * 16 * 16;
#pragma unroll
  for (int r = 0; r < WARP_ROWS / 16; r++) {
#pragma unroll
    for (int c = 0; c < WARP_COLUMNS / 16; c++) {
      store_matrix_sync(square, sums[r][c], 16, mem_row_major);
      __syncwarp();
      for (int i = 4 * lane; i < 16 * 16; i += 4 * 32)
        store<4>(p, out, tile.layer, tile.row + top + 16 * r + i / 16, tile.column + left + 16 * c + i % 16, square + i);
      __syncwarp();
    }
  }
}
