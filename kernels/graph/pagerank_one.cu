// A step of one ranking, with a block for each tile. What limits it is the number of cache lines that each warp asks
// for. So a tile is large, and its edges are read in the order of their sources, in which neighbouring threads often
// share a line. Each value goes to its slot in shared memory, where each vertex's are summed in a fixed order.
#include "common/overlap.cuh"
#include "graph/pagerank.cuh"
#include "graph/pagerank_tile.cuh"
#include "rows/real.cuh"

#ifndef WEIGHTED
#define WEIGHTED 0
#endif
// A thread has DEPTH edges in flight, and later ROWS vertices.
constexpr int THREADS = 1024, WARPS = THREADS / 32, DEPTH = 4, ROWS = 4;

struct Edges {
  unsigned source[DEPTH], slot[DEPTH];
  float chance[DEPTH];
};

// A thread's next edges, from `edge` on.
__device__ Edges read(const Step& step, const Tiles& plan, int edge, int end) {
  Edges some = {};
  UNROLLED for (int k = 0; k < DEPTH; k++) {
    if (edge + k * THREADS >= end) continue;
    const long long at = (long long)edge + k * THREADS;
    some.source[k] = __ldcs(plan.sources + at), some.slot[k] = __ldcs(plan.slots + at);
    if (WEIGHTED) some.chance[k] = __ldcs(step.chances + at);
  }
  return some;
}

// Calls use(slot, value, source) for the edges from `first` to `end`, of which the thread has read `next`.
template <class Use>
__device__ void gather(const Step& step, const Tiles& plan, int first, int end, Edges next, Use use) {
  _Pragma("unroll 1") for (int edge = first + threadIdx.x; edge < end; edge += DEPTH * THREADS) {
    const Edges some = next;
    float value[DEPTH];
    UNROLLED for (int k = 0; k < DEPTH; k++) value[k] = __ldcg(step.from + (some.source[k] & ~FIRST_EDGE));
    next = read(step, plan, edge + DEPTH * THREADS, end);
    UNROLLED for (int k = 0; k < DEPTH; k++)
      if (edge + k * THREADS < end) use(some.slot[k], WEIGHTED ? value[k] * some.chance[k] : value[k], some.source[k]);
  }
}

// Each thread turns a run of values into running sums, which start again at each vertex, so the work is even whatever
// the degrees. A run is an odd number of packs, which keeps neighbouring threads in different banks.
struct Runs {
  float* values;
  int length;

  __device__ Runs(float* values, int edges) : values(values), length(4 * ((edges + 4 * THREADS - 1) / (4 * THREADS) | 1)) {}

  __device__ void add_up(int edges) const {
    float sum = 0;
    const auto add = [&](float& value) { value = sum = fabsf(value) + (__float_as_uint(value) & FIRST_EDGE ? 0 : sum); };
    _Pragma("unroll 2") for (int i = threadIdx.x * length, end = min(i + length, edges); i < end; i += 4) {
      float4 pack = *(float4*)(values + i);
      add(pack.x), add(pack.y), add(pack.z), add(pack.w);
      *(float4*)(values + i) = pack;
    }
  }

  // A vertex's sum is at its last edge, and at the ends of the earlier runs that it is in. The whole warp must call it.
  __device__ float sum_of(int first, int end) const {
    constexpr int MOST_ALONE = 8;
    const int lane = threadIdx.x % 32;
    // The end of the first edge's run. The half keeps the quotient away from whole numbers, so it need not be exact.
    const int tail = (int(__fdividef(first + 0.5f, length)) + 1) * length - 1;
    const bool alone = end - tail <= MOST_ALONE * length;
    float sum = first < end ? values[end - 1] : 0;
    _Pragma("unroll 1") for (int i = tail; alone && i < end - 1; i += length) sum += values[i];
    for (unsigned large = __ballot_sync(~0u, !alone); large; large &= large - 1) {
      const int owner = __ffs(large) - 1, start = __shfl_sync(~0u, tail, owner), last = __shfl_sync(~0u, end, owner) - 1;
      float share = 0;
      _Pragma("unroll 1") for (int i = start + lane * length; i < last; i += 32 * length) share += values[i];
      share = warp_reduce<32>(share, Add());
      if (lane == owner) sum += share;
    }
    return sum;
  }
};

// Finishes the vertex's step.
struct Settle {
  const Step& step;
  Tally tally[1];

  __device__ float chance(int v) const { return step.teleport ? step.teleport[v] : step.uniform; }
  __device__ void operator()(int v, float sum, float jumps, float held, float parts) {
    step.to[v] = tally[0].settle(step, step.damping * sum + jumps, held, parts);
  }
};

// Sums each vertex's values in one half. If another is to come, the sums wait for it in step.to.
template <bool HIGH, bool LAST>
__device__ void sum_half(const Step& step, const Tiles& plan, const Tile& tile, float* values, int edges, Settle& settle) {
  const Runs runs(values, edges);
  const float jumping = LAST ? step.jumping(0) : 0;
  _Pragma("unroll 1") for (int done = 0; done < tile.vertices; done += ROWS * THREADS) {
    int first[ROWS], end[ROWS];
    float sums[ROWS], chances[ROWS], held[ROWS], parts[ROWS];
    UNROLLED for (int k = 0; k < ROWS; k++) {
      const int v = tile.vertex + min(done + k * THREADS + int(threadIdx.x), tile.vertices - 1);
      first[k] = plan.low_first(tile, v), end[k] = plan.low_ends[v], sums[k] = HIGH ? step.to[v] : 0;
      if (HIGH) first[k] = plan.offsets[v] - tile.edge - first[k], end[k] = plan.offsets[v + 1] - tile.edge - end[k];
      if (LAST) chances[k] = settle.chance(v), held[k] = step.from[v], parts[k] = step.parts[v];
    }
    if (done == 0) {  // here, so that those reads are on their way meanwhile
      __syncthreads();
      runs.add_up(edges);
      __syncthreads();
    }
    UNROLLED for (int k = 0; k < ROWS; k++) {
      const int i = done + k * THREADS + threadIdx.x;
      sums[k] += runs.sum_of(first[k], i < tile.vertices ? end[k] : first[k]);
      if (i >= tile.vertices) continue;
      if (LAST) settle(tile.vertex + i, sums[k], jumping * chances[k], held[k], parts[k]);
      else step.to[tile.vertex + i] = sums[k];
    }
  }
}

// Takes each thread's sum for a piece of a hub. The last piece to arrive adds them all, in their order.
__device__ void sum_piece(const Tiles& plan, const Tile& tile, float sum, float* values, float* partials, unsigned* arrivals,
                          Settle& settle) {
  sum = warp_reduce<32>(sum, Add());
  if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  const int v = tile.vertex, pieces = (plan.offsets[v + 1] - plan.offsets[v] - 1) / int(plan.piece) + 1;
  const int first = blockIdx.x - (tile.edge - plan.offsets[v]) / int(plan.piece);
  sum = warp_reduce<WARPS>(values[threadIdx.x % WARPS], Add());
  unsigned arrived = 0;
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = sum;
    __threadfence();
    arrived = atomicInc(arrivals + first, pieces - 1);
  }
  if (__shfl_sync(~0u, arrived, 0) != pieces - 1) return;
  __threadfence();
  sum = 0;
  for (int i = threadIdx.x; i < pieces; i += 32) sum += __ldcg(partials + first + i);
  sum = warp_reduce<32>(sum, Add());
  const Step& step = settle.step;
  if (threadIdx.x == 0) settle(v, sum, step.jumping(0) * settle.chance(v), step.from[v], step.parts[v]);
}

// partials and arrivals have a place for each tile, and arrivals is left as zeros.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    pagerank_one(const Step step, const Tiles plan, float* partials, unsigned* arrivals) {
  extern __shared__ __align__(16) float values[];
  const Tile tile = plan.tiles[blockIdx.x];
  const int middle = tile.edge + tile.low_edges(plan.capacity), end = tile.edge + tile.edges;
  Edges next = read(step, plan, tile.edge + threadIdx.x, middle);
  wait_for_earlier_kernel();
  allow_next_kernel();
  step.clear_next();
  Settle settle = {step};
  const auto place = [&](unsigned slot, float value, unsigned source) { values[slot] = copysignf(value, __uint_as_float(source)); };
  if (!tile.vertices) {
    float sum = 0;
    gather(step, plan, tile.edge, end, next, [&](unsigned, float value, unsigned) { sum += value; });
    sum_piece(plan, tile, sum, values, partials, arrivals, settle);
  } else if (gather(step, plan, tile.edge, middle, next, place); middle == end) {
    sum_half<false, true>(step, plan, tile, values, tile.edges, settle);
  } else {
    next = read(step, plan, middle + threadIdx.x, end);
    sum_half<false, false>(step, plan, tile, values, middle - tile.edge, settle);
    __syncthreads();
    gather(step, plan, middle, end, next, place);
    sum_half<true, true>(step, plan, tile, values, end - middle, settle);
  }
  Tally::add<THREADS, 1>(settle.tally, step.sums);
}
