// Adds the other parts' dangling ranks to this one's. It takes one block, with a thread for each ranking.
#include "graph/pagerank.cuh"

extern "C" __global__ void pagerank_fold(Sums* sums, const Fixed* others, long long parts) {
  for (int part = 0; part < parts; part++) sums->dangling[threadIdx.x] += others[part * MAX_WIDTH + threadIdx.x];
}
