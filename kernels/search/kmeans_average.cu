#define REAL double
#include "rows/shuffle.cuh"

// A block averages the members of one list, in their order and without atomics, so that a seed always gives the same
// bits. A list with no members keeps its centroid. weights may be null.
extern "C" __global__ void __launch_bounds__(THREADS)
    kmeans_average(const T* const* __restrict__ addresses, const double* __restrict__ weights, const int* __restrict__ members,
                   const int* __restrict__ starts, long long dim, long long to_unit_length, float* centroids) {
  const int first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
  if (first == end) return;
  float* centroid = centroids + blockIdx.x * dim;
  double squares = 0;
  for (int column = threadIdx.x; column < dim; column += THREADS) {
    double sum = 0;
#pragma unroll 8
    for (int i = first; i < end; i++) sum += float(addresses[members[i]][column]) * (weights ? weights[members[i]] : 1);
    const float mean = centroid[column] = sum / (end - first);
    squares += double(mean) * mean;
  }
  if (!to_unit_length) return;
  squares = block_reduce(squares, Add());
  if (squares > 0)
    for (int column = threadIdx.x; column < dim; column += THREADS) centroid[column] *= rsqrt(squares);
}
