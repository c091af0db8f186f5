#include "common/select.cuh"

// A warp finds the first of the largest scores in one row.
extern "C" __global__ void kmeans_nearest(const float* __restrict__ scores, long long count, long long lists, int* labels) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (row >= count) return;
  float best = __int_as_float(0xff800000);
  unsigned label = 0;
#pragma unroll 8
  for (int list = threadIdx.x % 32; list < int(lists); list += 32) {
    const float score = scores[row * lists + list];
    if (score > best) best = score, label = list;
  }
  const unsigned key = key_of<true>(best);
  label = warp_min(key == warp_min(key) ? label : ~0u);
  if (threadIdx.x % 32 == 0) labels[row] = label;
}
