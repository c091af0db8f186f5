// sum, rung 1 of 4: a thread per piece of a row. A warp's threads read far apart, so no load is coalesced.
//
//   naive      this file
//   coalesced  a block per piece, whose threads read neighbouring elements and meet in shared memory
//   shuffle    the same, but each warp first reduces in registers
//   vector     16-byte loads, several in flight for each thread
//
// Every rung cuts long rows into pieces, and is launched again on their sums until one is left. The order of the
// additions is then fixed, as it would not be with atomics, and rounding errors stay small.
//
// x is (outer, length, inner), and out is (outer, ceil(length / piece), inner), with `results` elements.
// Launch it with threads=results.

#include "sum/pieces.cuh"

extern "C" __global__ void sum_naive(const T* x, OUT* out, long long results, long long length, long long inner,
                                     long long piece) {
  const long long result = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (result >= results) return;
  const Piece mine(result, length, inner, piece);
  REAL total = 0;
  for (long long i = mine.start; i < mine.end; i += inner) total += (REAL)x[i];
  out[result] = (OUT)total;
}
