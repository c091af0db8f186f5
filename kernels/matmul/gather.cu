// When a product has too few tiles to fill the GPU, k is split, and each part writes plain sums. This adds the parts
// in a fixed order, and applies the epilogue. Launch it with a thread per output, or if ALIGNED for every four.

#include "matmul/epilogue.cuh"

constexpr int WIDTH = ALIGNED ? 4 : 1;
typedef Run<TSUM, WIDTH> Sums;

extern "C" __global__ void __launch_bounds__(256) matmul_gather(const Sums* parts, TOUT* out, const Problem p) {
  // Only small results are split, so 32 bits are enough.
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x, size = p.m * p.n / WIDTH, batch = index / size, at = index % size;
  if (batch * p.splits >= p.layers) return;
  parts += batch * p.splits * size + at;
  Sums sums = {};
  wait_for_earlier_kernel();
#pragma unroll 8
  for (int part = 0; part < p.splits; part++) {
    const Sums more = parts[part * size];
#pragma unroll
    for (int i = 0; i < WIDTH; i++) sums.at[i] += more.at[i];
  }
  store<WIDTH>(p, out, batch, at * WIDTH / p.n, at * WIDTH % p.n, sums.at);
}
