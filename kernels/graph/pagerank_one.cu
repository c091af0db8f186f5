// A step of one ranking, with a block for each tile. What limits it is the number of cache lines that each warp asks
// for. So a tile is as large as shared memory allows, and its edges are read in the order of their sources, in which
// neighbouring threads often share a line. Each value goes to its slot in shared memory, where each vertex's are summed.
#include "common/overlap.cuh"
#include "graph/pagerank.cuh"
#include "graph/pagerank_tile.cuh"
#include "rows/real.cuh"

#ifndef WEIGHTED
#define WEIGHTED 0
#endif
// A thread has DEPTH edges in flight, and later ROWS vertices.
constexpr int THREADS = 1024, WARPS = THREADS / 32, DEPTH = 8, ROWS = 4;
// A vertex with more edges is summed by its whole warp.
constexpr int MOST_ALONE = 32;

// The whole warp must call it.
__device__ float sum_of(const float* values, int first, int count) {
  const int lane = threadIdx.x % 32;
  float sum = 0;
  if (count <= MOST_ALONE) {
    _Pragma("unroll 1") for (int i = 0; i < count; i += 4)
      UNROLLED for (int k = 0; k < 4; k++) sum += i + k < count ? values[slot(first + i + k)] : 0;
  }
  for (unsigned large = __ballot_sync(~0u, count > MOST_ALONE); large; large &= large - 1) {
    const int owner = __ffs(large) - 1, start = __shfl_sync(~0u, first, owner), end = start + __shfl_sync(~0u, count, owner);
    float share = 0;
    _Pragma("unroll 1") for (int i = start + lane; i < end; i += 8 * 32) {
      float some = 0;
      UNROLLED for (int k = 0; k < 8; k++) some += i + 32 * k < end ? values[slot(i) + slot(32 * k)] : 0;
      share += some;
    }
    share = warp_reduce<32>(share, Add());
    if (lane == owner) sum = share;
  }
  return sum;
}

// Leaves the values of the tile's edges in their slots. In a piece of a hub, it returns the thread's sum of them instead.
__device__ float read_edges(const Step& step, const Tile& tile, const int* sources, const unsigned short* slots, float* values) {
  float sum = 0;
  int i = threadIdx.x;
  _Pragma("unroll 1") do {
    int source[DEPTH], place[DEPTH];
    float value[DEPTH];
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const bool present = i + k * THREADS < tile.edges;
      const long long edge = (long long)(tile.edge + i) + k * THREADS;
      source[k] = present ? __ldcs(sources + edge) : -1;
      place[k] = present ? __ldcs(slots + edge) : 0;
      value[k] = WEIGHTED && present ? __ldcs(step.chances + edge) : 1;
    }
    wait_for_earlier_kernel();
    UNROLLED for (int k = 0; k < DEPTH; k++) value[k] *= source[k] < 0 ? 0 : __ldca(step.from + source[k]);
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      if (tile.vertices && source[k] >= 0) values[place[k]] = value[k];
      sum += value[k];
    }
  } while ((i += DEPTH * THREADS) < tile.edges);
  return sum;
}

// A hub has a piece for each `piece` edges. partials and arrivals have a place for each tile, and arrivals is left as zeros.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    pagerank_one(const Step step, const int* __restrict__ offsets, const int* sources, const unsigned short* slots,
                 const Tile* __restrict__ tiles, long long piece, float* partials, unsigned* arrivals) {
  extern __shared__ float values[];
  const Tile tile = tiles[blockIdx.x];
  float sum = read_edges(step, tile, sources, slots, values);
  allow_next_kernel();
  step.clear_next();

  const float jumping = step.jumping(0);
  Tally tally[1];
  const auto chance = [&](int v) { return step.teleport ? step.teleport[v] : step.uniform; };
  const auto settle = [&](int v, float sum, float chance, float held, float parts) {
    step.to[v] = tally[0].settle(step, step.damping * sum + jumping * chance, held, parts);
  };
  _Pragma("unroll 1") for (int done = 0; done < tile.vertices; done += ROWS * THREADS) {
    int first[ROWS], end[ROWS];
    float chances[ROWS], held[ROWS], parts[ROWS];
    UNROLLED for (int k = 0; k < ROWS; k++) {
      const int v = tile.vertex + min(done + k * THREADS + int(threadIdx.x), tile.vertices - 1);
      first[k] = offsets[v], end[k] = offsets[v + 1], chances[k] = chance(v), held[k] = step.from[v], parts[k] = step.parts[v];
    }
    if (done == 0) __syncthreads();  // the values, which others write while these reads are on their way
    UNROLLED for (int k = 0; k < ROWS; k++) {
      const int i = done + k * THREADS + threadIdx.x;
      sum = sum_of(values, first[k] - tile.edge, i < tile.vertices ? end[k] - first[k] : 0);
      if (i < tile.vertices) settle(tile.vertex + i, sum, chances[k], held[k], parts[k]);
    }
  }
  if (!tile.vertices) {
    sum = warp_reduce<32>(sum, Add());
    if (threadIdx.x % 32 == 0) values[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
      // The last piece to arrive adds them all, in their order.
      const int v = tile.vertex, pieces = (offsets[v + 1] - offsets[v] - 1) / int(piece) + 1;
      const int first = blockIdx.x - (tile.edge - offsets[v]) / int(piece);
      sum = warp_reduce<WARPS>(values[threadIdx.x % WARPS], Add());
      unsigned arrived = 0;
      if (threadIdx.x == 0) {
        partials[blockIdx.x] = sum;
        __threadfence();
        arrived = atomicInc(arrivals + first, pieces - 1);
      }
      if (__shfl_sync(~0u, arrived, 0) == pieces - 1) {
        __threadfence();
        sum = 0;
        for (int i = threadIdx.x; i < pieces; i += 32) sum += __ldcg(partials + first + i);
        sum = warp_reduce<32>(sum, Add());
        if (threadIdx.x == 0) settle(v, sum, chance(v), step.from[v], step.parts[v]);
      }
    }
  }
  Tally::add<THREADS, 1>(tally, step.sums);
}
