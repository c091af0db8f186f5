// axpy, rung 2 of 3: a thread per element, so that a warp's 32 loads coalesce into a few transactions.
//
// out = alpha * x + y, for n elements. Launch it with threads=n.

#include "rows/real.cuh"

extern "C" __global__ void axpy_coalesced(REAL alpha, const T* x, const T* y, T* out, long long n) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = T(fma(alpha, REAL(x[i]), REAL(y[i])));
}
