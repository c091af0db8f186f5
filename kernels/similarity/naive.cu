// The similarity ladder, which scores m queries against n vectors:
//   naive    a thread for each pair, so that neighbouring threads read a whole row apart
//   shuffle  a warp for each pair: its reads are side by side, and shuffles add up its lanes
//   tiled    a block keeps slices of 64 queries and 64 vectors in shared memory, and uses each 64 times
//   gemm     matmul's kernels, on tensor cores for 16-bit types and TF32, with the lengths in their epilogue
//
// Launch m * n threads.
#include "similarity/pair.cuh"

extern "C" __global__ void similarity_naive(ARGUMENTS) {
  const long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (at >= m * n) return;
  const T *query = queries + at / n * dim, *vector = vectors + at % n * dim;
  Pair pair;
  for (int i = 0; i < dim; i++) pair.add(query[i], vector[i]);
  out[at] = cut_off(pair.score(), threshold);
}
