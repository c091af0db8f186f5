#include "rows/real.cuh"

// The quick exponential is good to about 2^-17 here, far finer than a 16-bit result.
__device__ inline REAL exponential(REAL x) {
  if (sizeof(T) > 2) return exp(x);
  float y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(float(x) * 1.44269504f));
  return y;
}

// Maxima start from the lowest finite value. From -inf, a part that is all -inf would compute exp(-inf + inf), a NaN.
constexpr REAL LOWEST = sizeof(REAL) == 8 ? -1.7976931348623157e308 : -3.4028234663852886e38;
#define MINUS_INFINITY __uint_as_float(0xff800000)

// Part of a row's largest value, and its sum of exp(x - top). Parts can be summarised apart and rescaled when they
// merge, so threads meet once, and not once for the maximum and again for the sum.
struct Peak {
  REAL top, sum;

  template <class Group>
  __device__ static Peak merge(Group group) {
    const REAL top = group.reduce(Larger(), LOWEST, [](Peak part) { return part.top; });
    return {top, group.reduce(Add(), 0, [&](Peak part) { return part.sum * exponential(part.top - top); })};
  }
};
