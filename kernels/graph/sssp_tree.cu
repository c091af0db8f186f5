// Chooses predecessors, for a source in each row of the grid: the lowest vertex that is one hop nearer along a shortest
// path. Hops fall strictly, so there is no loop. A first launch clears them to -1, the largest unsigned number.
#include "graph/sssp_common.cuh"

extern "C" __global__ void sssp_tree(const int* __restrict__ tails, const int* __restrict__ heads, const float* __restrict__ weights,
                                     const float* __restrict__ distances, const unsigned* __restrict__ hops, unsigned* predecessors,
                                     long long nodes, long long edges, long long cleared) {
  const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x, row = blockIdx.y * nodes;
  if (!cleared && i < nodes) predecessors[row + i] = ~0u;
  if (!cleared || i >= edges) return;
  const long long from = row + tails[i], to = row + heads[i];
  if (is_tight(distances[from], weight_of(weights, i), distances[to]) && hops[from] + 1 == hops[to]) atomicMin(predecessors + to, tails[i]);
}
