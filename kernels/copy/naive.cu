// copy, rung 1 of 3: each thread takes a run of 32 elements, as a CPU's thread would. A warp's loads are then
// 32 elements apart, and each is a transaction of its own.
//
//   naive      this file
//   coalesced  neighbouring threads take neighbouring elements
//   vector     16-byte loads and stores
//
// Launch it with threads=ceil(n / 32).

#include "common/word.cuh"

extern "C" __global__ void copy_naive(const WORD* x, WORD* out, long long n) {
  const long long first = ((long long)blockIdx.x * blockDim.x + threadIdx.x) * 32;
  for (long long i = first; i < min(n, first + 32); i++) out[i] = x[i];
}
