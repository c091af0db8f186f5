#include "common/types.cuh"

// Arrays hold T, and arithmetic is done in REAL.
#ifndef T
#define T float
#endif
#ifndef REAL
#define REAL float
#endif

#define UNROLLED _Pragma("unroll")

struct Add {
  __device__ REAL operator()(REAL a, REAL b) const { return a + b; }
};

struct Larger {
  __device__ REAL operator()(REAL a, REAL b) const { return max(a, b); }
};

// Combines the values of N neighbouring threads, and gives each the result. A shuffle reads another thread's
// register, so this needs neither memory nor a barrier. The whole warp must call it.
template <int N, class Combine>
__device__ REAL warp_reduce(REAL value, Combine combine) {
  UNROLLED for (int distance = N / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// An array is (outer, length, inner), and a line runs along its middle axis. This is the place of a line's first
// element. The others follow at steps of inner.
__device__ inline long long line_start(long long line, long long length, long long inner) {
  return inner == 1 ? line * length : line / inner * length * inner + line % inner;
}
