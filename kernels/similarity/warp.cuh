#include "rows/pack.cuh"
#include "similarity/pair.cuh"

// A warp reads two rows side by side, VEC elements to a lane, and every lane gets the sums. VEC divides dim.
__device__ inline Pair warp_pair(const T* query, const T* vector, int dim) {
  Pair pair;
#pragma unroll 4
  for (int i = threadIdx.x % 32 * VEC; i < dim; i += 32 * VEC) {
    Pack<T, VEC> q, v;
    q.load<false>(query + i), v.load<false>(vector + i);
    UNROLLED for (int j = 0; j < VEC; j++) pair.add(q[j], v[j]);
  }
  pair.sum = warp_reduce<32>(pair.sum, Add());
  if (METRIC == COSINE) {
    pair.query_squares = warp_reduce<32>(pair.query_squares, Add());
    pair.vector_squares = warp_reduce<32>(pair.vector_squares, Add());
  }
  return pair;
}
