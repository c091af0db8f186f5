// Finds each vertex's parts, and with weights their total, which may be too large for a float.
#define REAL double
#include "rows/real.cuh"

// A thread for each vertex, or with weights a warp.
extern "C" __global__ void pagerank_parts(const int* offsets, const float* weights, float* parts, double* totals, long long vertices) {
  const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x, v = weights ? thread / 32 : thread;
  if (v >= vertices) return;
  const int first = offsets[v], end = offsets[v + 1];
  if (!weights) {
    parts[v] = end - first;
    return;
  }
  double total = 0;
  for (int edge = first + threadIdx.x % 32; edge < end; edge += 32) total += weights[edge];
  total = warp_reduce<32>(total, Add());
  if (threadIdx.x % 32 == 0) totals[v] = total, parts[v] = total > 0;
}
