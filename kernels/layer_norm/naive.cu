// layer_norm, rung 1 of 4: a thread per row. A warp's threads read 32 different rows, so no load is coalesced.
//
//   naive      this file
//   coalesced  a block per row, whose threads read neighbouring elements and meet in shared memory
//   shuffle    the same, but each warp first reduces in registers
//   vector     16-byte loads, and the row stays in registers, so it is read once and not three times
//
// Every rung measures values from one of the row's own, and sums squares about the mean. The mean of squares less
// the square of the mean would save a pass, but cancels to noise when the mean is large.
//
// x and out are (rows, width). weight and bias are (width,), or None. Launch it with threads=rows.

#include "layer_norm/affine.cuh"

extern "C" __global__ void layer_norm_naive(const T* x, const WT* weight, const BT* bias, T* out, REAL eps,
                                            long long rows, long long width) {
  const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  x += row * width, out += row * width;

  const REAL origin = origin_of(x, width);
  double sum = 0, squares = 0;  // floats would lose the later terms of a long row
  for (long long i = 0; i < width; i++) sum += REAL(x[i]) - origin;
  const REAL mean = sum / width;
  for (long long i = 0; i < width; i++) {
    const REAL deviation = REAL(x[i]) - origin - mean;
    squares += deviation * deviation;
  }
  const REAL scale = rsqrt(squares / width + eps);
  for (long long i = 0; i < width; i++) out[i] = affine((REAL(x[i]) - origin - mean) * scale, weight, bias, i);
}
