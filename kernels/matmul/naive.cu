// matmul, rung 1 of 7: a thread per output, reading a row of a and a column of b from global memory.
//
//   naive      this file
//   tiled      a block loads square tiles into shared memory, so that each element is fetched once for 32 uses
//   registers  each thread keeps a block of outputs in registers, so that each shared load feeds many multiplies
//   skinny     for a few rows or columns, where the only cost is reading the other factor once
//   wmma       tensor cores, through CUDA's portable fragments
//   mma        tensor cores by their own instruction, fed by a ring of asynchronous copies (Ampere and later)
//   wgmma      the copy engine feeds warpgroups that multiply straight from shared memory (Hopper)
//
// Launch it as (a, b, out, m, n, k) with threads=m * n.

#include "matmul/epilogue.cuh"

extern "C" __global__ void matmul_naive(const TA* __restrict__ a, const TB* __restrict__ b, TOUT* out, PROBLEM) {
  DESCRIBE_PROBLEM;
  const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, line = index / p.n;
  if (line >= (long long)p.layers * p.m) return;
  const Tile at = in_layer(p, line % p.m, index % p.n, line / p.m);
  a += at.start(p.a), b += at.start(p.b);

  TSUM sum = 0;
  for (int i = at.begin; i < at.begin + at.depth; i++)
    sum += widen(a[offset<A_ALONG_K>(p.a, at.row, i)]) * widen(b[offset<B_ALONG_K>(p.b, at.column, i)]);
  store<1>(p, out, at.layer, at.row, at.column, &sum);
}
