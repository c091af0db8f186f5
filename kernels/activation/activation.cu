// An activation on its own, for training, where z must be kept: out = act(z) + other, and other may be null.
// With BACKWARD, out = act'(z) * other. A thread takes V neighbouring elements.

#ifndef T
#define T float
#endif
#ifndef V
#define V 1  // or as many as fill 16 bytes, when all three arrays are aligned for that
#endif
#ifndef GELU
#define GELU 0  // otherwise ReLU
#endif
#ifndef BACKWARD
#define BACKWARD 0
#endif

#include "common/types.cuh"

struct alignas(V * sizeof(T)) Pack {
  T values[V];
};

__device__ inline T apply(float z, float other) {
  if (!GELU) return T(z <= 0 ? (BACKWARD ? 0.f : other) : BACKWARD ? other : z + other);
  const float below = 0.5f + 0.5f * erff(z * 0.70710678f);
  return T(BACKWARD ? other * (below + z * 0.39894228f * __expf(-0.5f * z * z)) : z * below + other);
}

extern "C" __global__ void activation(const T* __restrict__ z, const T* __restrict__ other, T* __restrict__ out, long long n) {
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * V;
  if (first + V > n) {
    for (long long i = first; i < n; i++) out[i] = apply(z[i], other ? float(other[i]) : 0.f);
    return;
  }
  Pack own = *(const Pack*)(z + first), beside = {};
  if (other) beside = *(const Pack*)(other + first);
#pragma unroll
  for (int i = 0; i < V; i++) own.values[i] = apply(own.values[i], beside.values[i]);
  *(Pack*)(out + first) = own;
}
