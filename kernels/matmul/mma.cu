// matmul, rung 6 of 7: tensor cores by their own instruction, mma.sync. cp.async fills a ring of slices without passing
// through registers, and a swizzle lets ldmatrix read them without bank conflicts. It needs Ampere or later.
//
// Launch it as (a, b, out, m, n, k) on float16, with block=128, shared_mem=98304, and a block for each 128×128 tile of
// out. n and k must be multiples of 8.

#ifndef BM
#define BM 128  // a block's tile
#define BN 128
#define TM 64  // a warp's
#define TN 64
#define STAGES 3
#endif

#include "matmul/tensor_cores.cuh"
#include "matmul/reader.cuh"

static_assert(ELEMENT_BYTES == 2 || (A_ALONG_K && B_ALONG_K), "only 16-bit factors may be stored across k");

// A slice has 128 bytes of each line, which is four instructions deep.
constexpr int V = 16 / ELEMENT_BYTES, DEPTH = 8 * V, STEPS = 4;
constexpr int THREADS = BM / TM * (BN / TN) * 32, STAGE_BYTES = (BM + BN) * 128;

template <class Element, bool ALONG_K, int LINES> struct Slice : Reader<Element, ALONG_K, LINES, DEPTH, V, THREADS> {
  typedef Reader<Element, ALONG_K, LINES, DEPTH, V, THREADS> Source;
  using Source::Source;

  // Eight rows put any one run in eight different groups of banks.
  static __device__ unsigned place(int x, int y) { return (y * Source::ACROSS + (x ^ y % 8)) * 16; }

  __device__ void copy_next(unsigned to) {
    const Element* from = this->from;
    static_assert(Source::STEP % 8 == 0, "a thread's runs must share one swizzle");
    to += place(Source::x(), Source::y(0));
#pragma unroll
    for (int i = 0; i < Source::COUNT; i++, from += Source::STEP * this->pitch, to += THREADS * 16)
      // A source size of 0 fills with zeros. Calling `from` an output stops the compiler from keeping every address in a register.
      asm volatile("cp.async.cg.shared.global [%1], [%0], 16, %2;" : "+l"(from) : "r"(to), "r"(this->inside(i) ? 16 : 0) : "memory");
    this->advance();
  }

  // Reads 16 lines by 32 bytes, as four quarters. a wants them in the order of lines first, and b in that of k first.
  template <bool IS_A> static __device__ void get(unsigned (&to)[4], unsigned from, int line, int step) {
    const int quarter = threadIdx.x / 8 % 4, row = threadIdx.x % 8;
    line += 8 * (IS_A ? quarter % 2 : quarter / 2);
    const int run = 2 * step + (IS_A ? quarter / 2 : quarter % 2);
    if (ALONG_K)
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(from + place(run, line + row)));
    else
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(from + place(line / 8, 8 * run + row)));
#if ELEMENT_BYTES == 4
    for (unsigned& x : to) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(x) : "f"(__uint_as_float(x)));
#endif
  }
};

__device__ inline void multiply(TSUM (&sums)[4], const unsigned (&a)[4], const unsigned* b) {
  TSUM fresh[4] = {}, (&to)[4] = PROMOTE ? fresh : sums;
  asm("mma.sync.aligned.m16n8" PTX_K ".row.col." PTX_SUM "." PTX_FACTORS "." PTX_SUM
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : SUM_REGISTER(to[0]), SUM_REGISTER(to[1]), SUM_REGISTER(to[2]), SUM_REGISTER(to[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#pragma unroll
  for (int i = 0; i < 4 * PROMOTE; i++) sums[i] += fresh[i];
}

extern "C" __global__ void __launch_bounds__(THREADS)
    matmul_mma(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  if (p.splits > 1) allow_next_kernel();
  typedef Slice<TA, A_ALONG_K, BM> A;
  typedef Slice<TB, B_ALONG_K, BN> B;
  extern __shared__ __align__(128) char shared[];
  const unsigned ring = __cvta_generic_to_shared(shared);
  const Tile tile = locate<BM, BN>(p, blockIdx.x);
  A slice_a(a, p.a, tile, tile.row, p.m);
  B slice_b(b, p.b, tile, tile.column, p.n);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, top = warp % (BM / TM) * TM, left = warp / (BM / TM) * TN;

  const auto fill = [&](int stage) {
    slice_a.copy_next(ring + stage * STAGE_BYTES), slice_b.copy_next(ring + stage * STAGE_BYTES + BM * 128);
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  for (int stage = 0; stage < STAGES - 1; stage++) fill(stage);

  TSUM sums[TM / 16][TN / 8][4] = {};
  for (int done = 0, stage = 0; done < tile.depth; done += DEPTH, stage = (stage + 1) % STAGES) {
    // After the barrier this stage is full, and no warp still reads the one before it.
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      unsigned from_a[TM / 16][4], from_b[TN / 16][4];
#pragma unroll
      for (int r = 0; r < TM / 16; r++) A::get<true>(from_a[r], ring + stage * STAGE_BYTES, top + 16 * r, step);
#pragma unroll
      for (int c = 0; c < TN / 16; c++) B::get<false>(from_b[c], ring + stage * STAGE_BYTES + BM * 128, left + 16 * c, step);
      if (step == 0) fill((stage + STAGES - 1) % STAGES);
#pragma unroll
      for (int r = 0; r < TM / 16; r++) {
#pragma unroll
        for (int c = 0; c < TN / 8; c++) multiply(sums[r][c], from_a[r], &from_b[c / 2][c % 2 * 2]);
      }
    }
  }
  asm volatile("cp.async.wait_all;" ::: "memory");

#pragma unroll
  for (int r = 0; r < TM / 8; r++) {
#pragma unroll
    for (int c = 0; c < TN / 8; c++)
      store<2>(p, out, tile.layer, tile.row + top + 8 * r + lane / 4, tile.column + left + 8 * c + lane % 4 * 2, &sums[r / 2][c][r % 2 * 2]);
  }
}
