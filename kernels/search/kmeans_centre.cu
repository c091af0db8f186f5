#include "rows/real.cuh"

// k-means finds each row's nearest centroid with a float16 product:
//   centre    a point amid the centroids, which is subtracted so that data far from the origin keeps its digits
//   prepare   rows and centroids in float16, each with its own scale, so that any range fits
//   nearest   the best score in each row of the product
//   average   new centroids

// A warp takes the median of one column over 32 centroids. One stray row could drag a mean away from all the others.
extern "C" __global__ void kmeans_centre(const float* centroids, long long lists, long long dim, float* centre) {
  const long long column = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  const int lane = threadIdx.x % 32;
  if (column >= dim) return;
  const float own = centroids[lane * lists / 32 * dim + column];
  int below = 0;
  for (int other = 0; other < 32; other++) below += __shfl_sync(~0u, own, other) < own;
  const float median = warp_reduce<32>(below < 16 ? own : -3.4e38f, Larger());
  if (lane == 0) centre[column] = median;
}
