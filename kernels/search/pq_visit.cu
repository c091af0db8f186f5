// A warp describes one list that a query looks in. Without `nearest`, each query looks in every list.
#include "rows/real.cuh"
#include "search/pq_layout.cuh"

extern "C" __global__ void pq_visit(Visit* visits, const long long* nearest, const int* starts, const float* __restrict__ queries,
                                    const float* __restrict__ centroids, long long count, long long probes, long long width, long long distance) {
  const long long visit = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (visit >= count * probes) return;
  const long long list = nearest ? nearest[visit] : visit % probes;
  queries += visit / probes * width, centroids += list * width;
  float cost = 0;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < int(width); i += 32) {
    const float q = queries[i], c = centroids[i];
    cost += distance ? (q - c) * (q - c) : -q * c;
  }
  cost = warp_reduce<32>(cost, Add());
  if (threadIdx.x % 32 == 0) visits[visit] = {starts[list], starts[list + 1] - starts[list], cost};
}
