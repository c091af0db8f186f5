// Finds the first element outside [low, high], and copies the array as int or float on the way.
// Launch blocks of whole warps, as many as you like, with `found` cleared.
#include "common/types.cuh"

#ifndef T
#define T int
#endif
#ifdef FLOATS
typedef float Narrow;
#else
typedef int Narrow;
#endif

template <class V> __device__ double widen(V x) { return (float)x; }
__device__ inline double widen(double x) { return x; }
__device__ inline double widen(int x) { return x; }
__device__ inline double widen(unsigned x) { return x; }
__device__ inline double widen(long long x) { return x; }
__device__ inline double widen(unsigned long long x) { return x; }

__device__ inline void raise_to(long long* shared, long long own) {
  for (int gap = 16; gap > 0; gap /= 2) own = max(own, __shfl_xor_sync(~0u, own, gap));
  if (threadIdx.x % 32 == 0 && own > 0) atomicMax(shared, own);
}

// found[0] becomes the first bad element's distance from the end, and found[1] one more than the largest integer.
extern "C" __global__ void check_values(const T* __restrict__ values, long long n, double low, double high,
                                        Narrow* __restrict__ into, long long* found) {
  long long from_end = 0;
  Narrow largest = -1;
#pragma unroll 4
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += (long long)gridDim.x * blockDim.x) {
    const double x = widen(values[i]);
    if (!(x >= low && x <= high)) from_end = max(from_end, n - i);
    const Narrow narrow = (Narrow)x;
    largest = max(largest, narrow);
    if (into) into[i] = narrow == 0 ? 0 : narrow;  // in place of -0
  }
  raise_to(found, from_end);
#ifndef FLOATS
  raise_to(found + 1, largest + 1LL);
#endif
}
