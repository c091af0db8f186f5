// Lists each tile's edges by the cache line of their source, with the slots in which their values belong. The order
// within a line varies from run to run, and changes no result. Shared memory holds `each` counters for each thread.
#include "common/select.cuh"
#include "graph/pagerank_tile.cuh"

constexpr int THREADS = 1024;

extern "C" __global__ void __launch_bounds__(THREADS)
    pagerank_order(const Tile* tiles, const int* sources, const float* chances, int* ordered_sources, float* ordered_chances,
                   unsigned short* slots, long long vertices, long long each) {
  extern __shared__ int places[];
  __shared__ int totals[THREADS / 32];
  const Tile tile = tiles[blockIdx.x];
  const unsigned long long scale = (each * THREADS << 32) / (vertices / 32 + 1);
  const auto bucket = [&](int source) { return source / 32 * scale >> 32; };
  int* const own = places + threadIdx.x * each;
  for (int i = 0; i < each; i++) own[i] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < tile.edges; i += THREADS) atomicAdd(places + bucket(sources[tile.edge + i]), 1);
  __syncthreads();

  int count = 0;
  for (int i = 0; i < each; i++) count += own[i];
  const int through = warp_prefix_sum(count);
  if (threadIdx.x % 32 == 31) totals[threadIdx.x / 32] = through;
  __syncthreads();
  int place = through - count;
  for (int warp = 0; warp < threadIdx.x / 32; warp++) place += totals[warp];
  for (int i = 0; i < each; i++) count = own[i], own[i] = place, place += count;
  __syncthreads();

  for (int i = threadIdx.x; i < tile.edges; i += THREADS) {
    // A hub's edges are in order already, and must keep it, since they are summed as they come.
    const int source = sources[tile.edge + i], to = tile.edge + (tile.vertices ? atomicAdd(places + bucket(source), 1) : i);
    ordered_sources[to] = source, slots[to] = slot(i);
    if (chances) ordered_chances[to] = chances[tile.edge + i];
  }
}
