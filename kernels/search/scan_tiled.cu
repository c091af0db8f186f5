// The scan on any GPU, and for float32 rows on all. Slices of 128 bytes a line go through shared memory. 16-bit rows
// are multiplied by mma.sync where the GPU has it for their type, and all others in float32.

#include "search/scan_summary.cuh"

constexpr int THREADS = 256, STAGES = __CUDA_ARCH__ >= 800 ? 2 : 1;
constexpr int LINE_BYTES = 128 + 16, STAGE_BYTES = (TILE_ROWS + BM) * LINE_BYTES;  // the padding spreads lines over the banks
// The products then take the slices' place, a batch of queries at a time.
constexpr int BATCH = BM < 32 ? BM : 32, PRODUCT_PITCH = TILE_ROWS + 8;
static_assert(BATCH * PRODUCT_PITCH * 4 <= STAGE_BYTES, "a batch must fit in a stage");

// Lines beyond the span are left as they are, since they feed only sums that are dropped.
template <int LINES> __device__ void fetch(char* to, const char* matrix, Span lines, int pitch, int byte) {
  const int first = threadIdx.x / 8, run = threadIdx.x % 8 * 16;
  const bool inside = byte + run < pitch;
  const char* from = matrix + (long long)(lines.first + first) * pitch + (inside ? byte + run : 0);
  to += first * LINE_BYTES + run;
#pragma unroll
  for (int line = 0; line < LINES; line += THREADS / 8, from += THREADS / 8 * pitch) {
    if (first + line >= lines.count) break;
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%1], [%0], 16, %2;"
                 : "+l"(from) : "r"((unsigned)__cvta_generic_to_shared(to + line * LINE_BYTES)), "r"(inside ? 16 : 0) : "memory");
#else
    *(uint4*)(to + line * LINE_BYTES) = inside ? *(const uint4*)from : uint4{};
#endif
  }
}

__device__ inline uint4 run_at(const char* slice, int line, int run) { return *(const uint4*)(slice + line * LINE_BYTES + run * 16); }

#if STORED == 1 || (STORED == 2 && __CUDA_ARCH__ >= 800)
#if STORED == 1
#define FACTORS "f16.f16"
#else
#define FACTORS "bf16.bf16"
#endif

// A warp has 32 rows, and every query.
struct Products {
  float sums[BM / 8][4 * 2] = {};

  static __device__ int row(int i) { return threadIdx.x / 32 * 32 + threadIdx.x % 32 / 4 + i / 2 * 8; }

  // Both factors take their values along k in the same order, so the order does not matter.
  static __device__ void multiply(float* to, uint2 upper, uint2 lower, uint2 query) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32." FACTORS ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32." FACTORS ".f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32." FACTORS ".f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
        : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(query.x), "r"(query.y));
  }

  __device__ void add(const char* slice) {
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
      const int run = threadIdx.x % 4 * 2 + half;
      uint4 rows[4];
#pragma unroll
      for (int i = 0; i < 4; i++) rows[i] = run_at(slice, row(2 * i), run);
#pragma unroll
      for (int j = 0; j < BM / 8; j++) {
        const uint4 q = run_at(slice, TILE_ROWS + 8 * j + threadIdx.x % 32 / 4, run);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          multiply(&sums[j][2 * i], {rows[i].x, rows[i].y}, {rows[i + 1].x, rows[i + 1].y}, {q.x, q.y});
          multiply(&sums[j][2 * i], {rows[i].z, rows[i].w}, {rows[i + 1].z, rows[i + 1].w}, {q.z, q.w});
        }
      }
    }
  }

  __device__ void store(float* to, int batch) const {
#pragma unroll
    for (int j = 0; j < BATCH / 8; j++) {
#pragma unroll
      for (int i = 0; i < 8; i++) to[(8 * j + threadIdx.x % 4 * 2 + i % 2) * PRODUCT_PITCH + row(i)] = sums[batch / 8 + j][i];
    }
  }
};
#else
// A warp has 8 queries, and each of its lanes BM / 8 rows.
struct Products {
  static constexpr int ROWS = BM / 8;
  float sums[ROWS][8] = {};

  static __device__ int first_query() { return threadIdx.x / 32 % ROWS * 8; }
  static __device__ int row(int i) { return (threadIdx.x / 32 / ROWS * ROWS + i) * 32 + threadIdx.x % 32; }

  __device__ void add(const char* slice) {
#pragma unroll 1
    for (int run = 0; run < 8; run++) {
      float rows[ROWS][PER_RUN], query[PER_RUN];
#pragma unroll
      for (int i = 0; i < ROWS; i++) unpack(run_at(slice, row(i), run), rows[i]);
#pragma unroll
      for (int j = 0; j < 8; j++) {
        unpack(run_at(slice, TILE_ROWS + first_query() + j, run), query);
#pragma unroll
        for (int k = 0; k < PER_RUN * ROWS; k++) sums[k % ROWS][j] = fmaf(rows[k % ROWS][k / ROWS], query[k / ROWS], sums[k % ROWS][j]);
      }
    }
  }

  __device__ void store(float* to, int batch) const {
    if (first_query() / BATCH != batch / BATCH) return;
#pragma unroll
    for (int i = 0; i < 8 * ROWS; i++) to[(first_query() - batch + i % 8) * PRODUCT_PITCH + row(i / 8)] = sums[i / 8][i % 8];
  }
};
#endif

extern "C" __global__ void __launch_bounds__(THREADS, STORED == FLOAT32 ? STAGES : 1) scan_tiled(const __grid_constant__ Problem p) {
  extern __shared__ __align__(16) char shared[];
  __shared__ float terms[TILE_ROWS];
  __shared__ Tile tile;  // here it takes no registers
  wait_for_earlier_kernel();
  allow_next_kernel();
  for (Schedule<1> schedule{p}; schedule.more();) {
    const Tile next = schedule.take();
    if (threadIdx.x == 0) tile = next;
    __syncthreads();
    const auto fill = [&](int byte) {
      char* to = shared + byte / 128 % STAGES * STAGE_BYTES;
      fetch<TILE_ROWS>(to, p.values, tile.rows, p.pitch, byte);
      fetch<BM>(to + TILE_ROWS * LINE_BYTES, LISTS ? p.gathered : p.rounded, tile.queries, p.pitch, byte);
    };
    fill(0);
    terms[threadIdx.x] = RowFacts(p, tile, threadIdx.x).term(p);
    Products products;
    for (int byte = 0; byte < int(p.pitch); byte += 128) {
      const bool more = byte + 128 < int(p.pitch);
#if __CUDA_ARCH__ >= 800
      asm volatile("cp.async.wait_all;" ::: "memory");
#endif
      __syncthreads();
      if (STAGES == 2 && more) fill(byte + 128);
      products.add(shared + byte / 128 % STAGES * STAGE_BYTES);
      if (STAGES == 1 || !more) __syncthreads();
      if (STAGES == 1 && more) fill(byte + 128);
    }
#pragma unroll
    for (int batch = 0; batch < BM; batch += BATCH) {
      products.store((float*)shared, batch);
      __syncthreads();
      if (const int query = threadIdx.x / 4, lane = threadIdx.x % 4; query < BATCH) {
        const Seat seat = seat_of(p, tile, batch + query);
        write_summaries(p, tile, seat, lane, [&](int i) {
          return value_of(((float*)shared)[query * PRODUCT_PITCH + row_in_tile(lane, i)], seat.weight, terms[row_in_tile(lane, i)]);
        });
      }
      __syncthreads();
    }
  }
}
