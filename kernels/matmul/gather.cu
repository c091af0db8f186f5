// When a product has too few tiles to fill the GPU, k is split, and each part writes plain sums. This adds the parts
// in a fixed order, and applies the epilogue. Launch it with a thread per output.

#include "matmul/epilogue.cuh"

extern "C" __global__ void __launch_bounds__(256) matmul_gather(const TSUM* parts, TOUT* out, const Problem p) {
  // Splitting is for small results, so 32 bits are enough.
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x, size = p.m * p.n, batch = index / size, at = index % size;
  if (batch >= p.layers / p.splits) return;
  parts += (long long)batch * p.splits * size + at;
  wait_for_earlier_kernel();
  TSUM sum = 0;
#pragma unroll 8
  for (int i = 0; i < p.splits; i++) sum += parts[(long long)i * size];
  store<1>(p, out, batch, at / p.n, at % p.n, &sum);
}
