// axpy, rung 1 of 3: each thread takes a run of 32 elements, as a CPU's thread would. A warp's loads are then
// 32 elements apart, and each is a transaction of its own.
//
//   naive      this file
//   coalesced  neighbouring threads take neighbouring elements
//   vector     16-byte loads and stores
//
// out = alpha * x + y, for n elements. Launch it with threads=ceil(n / 32).

#include "rows/real.cuh"

extern "C" __global__ void axpy_naive(REAL alpha, const T* x, const T* y, T* out, long long n) {
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * 32;
  for (long long i = first; i < min(n, first + 32); i++) out[i] = T(fma(alpha, REAL(x[i]), REAL(y[i])));
}
