// copy, rung 2 of 3: a thread per element, so that a warp's 32 loads coalesce into a few transactions.
//
// Launch it with threads=n.

#include "common/word.cuh"

extern "C" __global__ void copy_coalesced(const WORD* x, WORD* out, long long n) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i];
}
