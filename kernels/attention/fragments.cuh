// Moves tiles of 16-bit values between global memory, shared memory and the tensor cores' registers.
#ifndef T
#define T __half
#define WITH_FP16
#endif
#ifndef WARPS
#define WARPS 4
#define STRIPS 1   // of 16 queries, for each warp
#define ALIGNED 1  // every row of every head begins on a multiple of 16 bytes
#endif
#include "attention/problem.cuh"

#ifdef WITH_BF16
#define FACTORS "bf16.bf16"
typedef __nv_bfloat162 Two;
#else
#define FACTORS "f16.f16"
typedef __half2 Two;
#endif

// A row is DEPTH steps of 16 values, padded with zeros. 16 bytes more put eight rows in eight different groups of banks.
constexpr int THREADS = 32 * WARPS, DEPTH = (DIM + 15) / 16, RUNS = 2 * DEPTH, PITCH = 16 * RUNS + 16;
constexpr bool NEWER = PIPELINED && __CUDA_ARCH__ >= 800;

// The layout of a tile that is read 16 rows at a time.
struct Padded {
  static constexpr int ROWS_READ = 16;
  static __device__ int at(int row, int byte) { return row * PITCH + byte; }
};

// Brings `count` rows, and zeros as far as they are read, so that no other sequence's NaN meets a weight of 0.
template <int ROWS, class Layout = Padded>
__device__ void fetch(char* to, const T* from, long long pitch, int count) {
  UNROLLED for (int pass = 0; pass < (ROWS * RUNS + THREADS - 1) / THREADS; pass++) {
    const int at = pass * THREADS + threadIdx.x, row = at / RUNS, left = at % RUNS * 8;
    if (row >= ROWS || row - row % Layout::ROWS_READ >= count) break;
    const bool inside = row < count && left < DIM;
    const T* run = inside ? from + row * pitch + left : from;
    uint4 &place = *(uint4*)(to + Layout::at(row, 2 * left)), values = {};
    if constexpr (NEWER && ALIGNED) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((unsigned)__cvta_generic_to_shared(&place)), "l"(run),
                   "r"(inside ? 16 : 0)
                   : "memory");
    } else if constexpr (ALIGNED) {
      place = inside ? *(const uint4*)run : values;
    } else {
      unsigned short items[8];
      UNROLLED for (int i = 0; i < 8; i++) items[i] = inside && left + i < DIM ? ((const unsigned short*)run)[i] : 0;
      memcpy(&values, items, 16);
      place = values;
    }
  }
  if constexpr (NEWER) asm volatile("cp.async.commit_group;" ::: "memory");
}

// After this, the whole block sees all but the last LEFT fetches, and has finished reading what it read before.
template <int LEFT>
__device__ void arrived() {
  if constexpr (NEWER) asm volatile("cp.async.wait_group %0;" ::"n"(LEFT) : "memory");
  __syncthreads();
}

enum Part { QUERY, KEY, VALUE };

// Reads 16 rows by 16 values as four quarters, in the order that the part's place in its product needs.
template <Part PART>
__device__ void read(unsigned (&to)[4], const char* tile, int top, int step) {
  const int quarter = threadIdx.x / 8 % 4, down = PART == KEY ? quarter / 2 : quarter % 2, across = PART == KEY ? quarter % 2 : quarter / 2;
  const unsigned from = __cvta_generic_to_shared(tile + (top + 8 * down + threadIdx.x % 8) * PITCH + 32 * step + 16 * across);
  if (PART == VALUE)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory");
}

// Adds a 16×16 by 16×8 product. Turing's instruction is half as deep.
__device__ inline void multiply(float (&sums)[4], const unsigned (&a)[4], const unsigned* b) {
  if constexpr (NEWER)
    asm("mma.sync.aligned.m16n8k16.row.col.f32." FACTORS ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  else
    UNROLLED for (int i = 0; i < 2; i++)
      asm("mma.sync.aligned.m16n8k8.row.col.f32." FACTORS ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
}

__device__ inline unsigned rounded(float x, float y) {
#ifdef WITH_BF16
  const Two two = __floats2bfloat162_rn(x, y);
#else
  const Two two = __floats2half2_rn(x, y);
#endif
  return *(const unsigned*)&two;
}

// A warp writes `count` of its own rows.
template <int ROWS>
__device__ void deliver(T* to, long long pitch, const char* from, int count) {
  UNROLLED for (int pass = 0; pass < ROWS * RUNS / 32; pass++) {
    const int at = pass * 32 + threadIdx.x % 32, row = at / RUNS, left = at % RUNS * 8;
    if (row >= count || left >= DIM) continue;
    const T* run = (const T*)(from + row * PITCH) + left;
    if (ALIGNED) *(uint4*)(to + row * pitch + left) = *(const uint4*)run;
    else for (int i = 0; i < 8 && left + i < DIM; i++) to[row * pitch + left + i] = run[i];
  }
}
