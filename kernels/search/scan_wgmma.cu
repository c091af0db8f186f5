// The scan on Hopper, for 16-bit rows. It is built as matmul's wgmma rung is: blocks stay on their SMs, a producer keeps
// a ring of slices full, and each consumer multiplies 64 queries by 256 rows. Two blocks may share the rows they fetch.

#ifndef STAGES
#define STAGES 5
#define CLUSTER 1
#endif

#include "search/scan_summary.cuh"

#define TSUM float
#define SUM_REGISTER "+f"
#define PTX_SUM "f32"
#define PTX_K "k16"
#define ELEMENT_BYTES 2
#define A_ALONG_K 1
#define B_ALONG_K 1
#if STORED == 1
#define PTX_FACTORS "f16.f16"
#else
#define PTX_FACTORS "bf16.bf16"
#endif
#include "matmul/hopper.cuh"

constexpr int CONSUMERS = BM / 64, DEPTH = 64, STAGE_BYTES = (BM + TILE_ROWS) * 128;
constexpr int TERMS_AT = STAGES * STAGE_BYTES, BARRIERS_AT = TERMS_AT + CONSUMERS * 2 * TILE_ROWS * 4;
constexpr int LIST_BOX = 16;  // lists have any length, so they come in boxes of few lines
#include "matmul/ring.cuh"

// What the boxes leave unfilled in a stage feeds only sums that are dropped.
__device__ inline void produce(const Problem& p, const TensorMap& queries, const TensorMap& rows, int query_box, Ring ring) {
  constexpr int SHARE = TILE_ROWS / CLUSTER;
  for (Schedule<CLUSTER> schedule{p}; schedule.more();) {
    const Tile tile = schedule.take();
    const int boxes = (tile.queries.count + LIST_BOX - 1) / LIST_BOX + (tile.rows.count + LIST_BOX - 1) / LIST_BOX;
#pragma unroll 1
    for (int k = 0; k < p.dim; k += DEPTH, ring.advance()) {
      const auto load_lines = [&](unsigned to, const TensorMap& map, Span lines) {
#pragma unroll 1
        for (int i = 0; i < lines.count; i += LIST_BOX) load_box<1>(to + i * 128, map, k, lines.first + i, 0, 0, ring.full());
      };
      ring.empty().wait(ring.phase ^ 1);
      ring.full().arrive_expecting(128 * (LISTS ? boxes * LIST_BOX : query_box + TILE_ROWS));
      if (LISTS) {
        load_lines(ring.slice() + BM * 128, rows, tile.rows), load_lines(ring.slice(), queries, tile.queries);
      } else {
        const int own = blockIdx.x % CLUSTER * SHARE;
        if (CLUSTER == 1 && p.count <= BM) load_box_once(ring.slice() + BM * 128, rows, k, tile.rows.first, 0, 0, ring.full());
        else load_box<CLUSTER>(ring.slice() + (BM + own) * 128, rows, k, tile.rows.first + own, 0, 0, ring.full());
        load_box<1>(ring.slice(), queries, k, tile.queries.first, 0, 0, ring.full());
      }
    }
  }
}

// One slice's products stay in flight while the slice before is handed back. They are not all done on return.
__device__ inline Ring start_tile(float (&sums)[TILE_ROWS / 2], Ring& ring, int dim, int consumer) {
  Ring before = ring;
#pragma unroll 1
  for (int k = 0; k < dim; k += DEPTH, before = ring, ring.advance()) {
    ring.full().wait(ring.phase);
    const auto a = describe(ring.slice() + consumer * 64 * 128), b = describe(ring.slice() + BM * 128);
    begin_products();
#pragma unroll
    for (int step = 0; step < 4; step++) start_product(sums, {a + 2 * step}, b + 2 * step, k | step);
    commit_products();
    wait_for_products<1>();
    if (k > 0) before.release(threadIdx.x % 32);
  }
  return before;
}

// Warps count from the first consumer's.
__device__ inline void consume(const Problem& p, char* shared, Ring ring, int warp) {
  const int consumer = warp / 4, lane = threadIdx.x % 32, own = threadIdx.x % 128;
  float sums[TILE_ROWS / 2];
  int turn = 0;
  for (Schedule<CLUSTER> schedule{p}; schedule.more(); turn ^= 1) {
    const Tile tile = schedule.take();
    const RowFacts facts[] = {{p, tile, 2 * own}, {p, tile, 2 * own + 1}};
    const Seat seats[] = {seat_of(p, tile, 16 * warp + lane / 4), seat_of(p, tile, 16 * warp + lane / 4 + 8)};
    const Ring last = start_tile(sums, ring, p.dim, consumer);

    // There are two sets of terms, because another warp may still be reading the last tile's.
    float2* terms = (float2*)(shared + TERMS_AT) + (2 * consumer + turn) * 128;
    terms[own] = {facts[0].term(p), facts[1].term(p)};
    asm volatile("bar.sync %0, 128;" ::"r"(1 + consumer) : "memory");
    wait_for_products<0>();
    pin(sums);
    last.release(lane);
    if (16 * warp >= tile.queries.count) continue;

#pragma unroll
    for (int i = 0; i < TILE_ROWS / 2; i++) {
      const float2 pair = terms[i / 4 * 4 + lane % 4];
      sums[i] = value_of(sums[i], seats[i / 2 % 2].weight, i % 2 ? pair.y : pair.x);
    }
#pragma unroll
    for (int half = 0; half < 2; half++)
      write_summaries(p, tile, seats[half], lane % 4, [&](int i) { return sums[i / 2 * 4 + 2 * half + i % 2]; });
  }
}

extern "C" __global__ void __launch_bounds__(128 * (1 + CONSUMERS), 1)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER)
#endif
        scan_wgmma(const __grid_constant__ TensorMap queries, const __grid_constant__ TensorMap rows, int query_box,
                   const __grid_constant__ Problem p) {
  extern __shared__ __align__(1024) char shared[];
  const Ring ring{(unsigned)__cvta_generic_to_shared(shared)};
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  if (threadIdx.x == 0) prefetch(queries), prefetch(rows);
  ring.set_up(4 * CONSUMERS);
  wait_for_earlier_kernel();
  allow_next_kernel();
  if (warp < 4) {
    if (CONSUMERS > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) produce(p, queries, rows, query_box, ring);
  } else {
    if (CONSUMERS > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(p, shared, ring, warp - 4);
  }
  // The other block may still arrive at this one's barriers.
  if (CLUSTER > 1) sync_cluster();
}
