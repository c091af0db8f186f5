// Fills Tiles, with a block for each, listing its edges by the cache line of their source. The order within a line
// varies from run to run, and changes no result. Shared memory has room for `capacity` counters.
#include "common/prefix.cuh"
#include "graph/pagerank_tile.cuh"
#include "graph/search.cuh"

constexpr int THREADS = 1024, EDGE_BITS = 17;

// No two edges of a tile have the same key, and a vertex's rise.
__device__ long long key_of_edge(const int* sources, int i) { return (long long)sources[i] << EDGE_BITS | i; }

// The key that has `low` of the edges below it.
__device__ long long boundary_of(const int* sources, int edges, int low, int vertices) {
  if (low == edges) return 1ll << 62;
  long long boundary = 0;
  for (long long bit = 1ll << (EDGE_BITS + 31 - __clz(vertices)); bit; bit /= 2) {
    int below = 0, total;
    for (int i = threadIdx.x; i < edges; i += THREADS) below += key_of_edge(sources, i) < boundary + bit;
    sum_before(below, total);
    if (total <= low) boundary += bit;
  }
  return boundary;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    pagerank_order(const Tiles plan, const int* sources, const float* chances, float* ordered_chances, long long vertices) {
  extern __shared__ int places[];
  const Tile tile = plan.tiles[blockIdx.x];
  sources += tile.edge;
  const long long boundary = boundary_of(sources, tile.edges, tile.low_edges(plan.capacity), vertices);
  const auto is_low = [&](int i) { return key_of_edge(sources, i) < boundary; };
  int total;
  for (int done = 0, earlier = 0; done < tile.vertices; done += THREADS, earlier += total) {
    const int v = tile.vertex + done + threadIdx.x;
    const bool present = v < tile.vertex + tile.vertices;
    int low = 0;
    if (present)
      for (int i = plan.offsets[v] - tile.edge; i < plan.offsets[v + 1] - tile.edge; i++) low += is_low(i);
    const int end = earlier + sum_before(low, total) + low;
    if (present) plan.low_ends[v] = end;
  }

  // A counting sort. The high half's buckets are moved up by one, so that the halves share none.
  const int each = plan.capacity / THREADS;
  const unsigned long long scale = ((each * THREADS - 1ull) << 32) / (vertices / 32 + 1);
  const auto bucket = [&](int i) { return (sources[i] / 32 * scale >> 32) + !is_low(i); };
  int* const own = places + threadIdx.x * each;
  for (int i = 0; i < each; i++) own[i] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < tile.edges; i += THREADS) atomicAdd(places + bucket(i), 1);
  __syncthreads();
  int count = 0;
  for (int i = 0; i < each; i++) count += own[i];
  int place = sum_before(count);
  for (int i = 0; i < each; i++) count = own[i], own[i] = place, place += count;
  __syncthreads();

  for (int i = threadIdx.x; i < tile.edges; i += THREADS) {
    // A hub's edges are in order already, and must keep it, since they are summed as they come.
    int to = tile.edge + i, slot = 0;
    bool first = false;
    if (tile.vertices) {
      const int v = first_at_least(plan.offsets + 1, tile.vertex, tile.vertex + tile.vertices, tile.edge + i + 1);
      const int nth = tile.edge + i - plan.offsets[v], low_first = plan.low_first(tile, v), low_end = plan.low_ends[v];
      slot = is_low(i) ? low_first + nth : i - low_end, first = nth == 0 || nth == low_end - low_first;
      to = tile.edge + atomicAdd(places + bucket(i), 1);
    }
    plan.sources[to] = sources[i] | (first ? FIRST_EDGE : 0), plan.slots[to] = slot;
    if (chances) ordered_chances[to] = chances[tile.edge + i];
  }
}
