// softmax, rung 1 of 4: a thread per row. A warp's threads read 32 different rows, so no load is coalesced.
//
//   naive      this file
//   coalesced  a block per row, whose threads read neighbouring elements and meet in shared memory
//   shuffle    the same, but each warp first reduces in registers
//   vector     16-byte loads, and the row stays in registers, so it is read once and not three times
//
// x and out are (outer, length, inner), and the softmax is along the middle axis. lines is outer * inner.
// Launch it with threads=lines.

#include "rows/real.cuh"

extern "C" __global__ void softmax_naive(const T* x, T* out, long long lines, long long length, long long inner) {
  const long long line = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (line >= lines) return;
  const long long start = line_start(line, length, inner), end = start + length * inner;

  // Subtracting the largest value changes nothing, but keeps exp from overflowing.
  REAL top = x[start];
  for (long long i = start; i < end; i += inner) top = max(top, REAL(x[i]));
  double total = 0;  // a float would lose the later terms of a long row
  for (long long i = start; i < end; i += inner) total += exp(REAL(x[i]) - top);
  const REAL scale = 1 / total;
  for (long long i = start; i < end; i += inner) out[i] = T(exp(REAL(x[i]) - top) * scale);
}
