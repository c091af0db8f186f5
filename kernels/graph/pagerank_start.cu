// Sets the first ranks of WIDTH rankings, to step.teleport or to equal values.
#include "graph/pagerank.cuh"

#ifndef WIDTH
#define WIDTH 1
#endif
constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS) pagerank_start(const Step step, long long vertices) {
  Tally tally[1];
  for (long long i = blockIdx.x * THREADS + threadIdx.x; i < vertices * WIDTH; i += gridDim.x * THREADS)
    step.to[i] = tally[0].settle(step, step.teleport ? step.teleport[i] : step.uniform, 0, step.parts[i / WIDTH]);
  Tally::add<THREADS, WIDTH>(tally, step.sums);
}
