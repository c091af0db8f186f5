// conv2d, rung 1 of 4: a thread per output, reading every tap from global memory.
//
//   naive      this file
//   tiled      a block loads its tile and halo into shared memory once
//   blocked    16-byte loads, and a block of outputs and the filter in each thread's registers
//   separable  the same, as a row pass and a column pass, for filters of rank one
//
// x and out are (planes, height, width, step): step is the number of channels when they come last, and
// otherwise 1. weight is (filters, KH, KW), with one filter for all channels or one for each.
// Launch it with threads=(width * step, height, planes).

#include "conv2d/pixel.cuh"

extern "C" __global__ void conv2d_naive(const T* __restrict__ x, const WT* __restrict__ weight, T* __restrict__ out,
                                        long long planes, long long height, long long width, int step, int filters,
                                        int border) {
  const long long element = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (element >= width * step) return;
  const long long column = step == 1 ? element : element / step;
  const int channel = element - column * step;

  // A grid has at most 65,535 blocks along y and z, so a thread may have more than one row or plane.
  for (long long plane = blockIdx.z; plane < planes; plane += gridDim.z) {
    const WT* filter = weight + (filters == 1 ? 0 : step == 1 ? plane % filters : channel) * KH * KW;
    for (long long row = blockIdx.y * blockDim.y + threadIdx.y; row < height; row += gridDim.y * blockDim.y) {
      float sum = 0;
#pragma unroll 1
      for (int ky = 0; ky < KH; ky++) {
        const long long y = inside(row + ky - ABOVE, height, border);
        for (int kx = 0; kx < KW; kx++) {
          const long long at = inside(column + kx - LEFT, width, border);
          const float value = y < 0 || at < 0 ? 0.f : float(x[((plane * height + y) * width + at) * step + channel]);
          sum += float(filter[stored(ky * KW + kx)]) * value;
        }
      }
      out[(plane * height + row) * width * step + element] = to_pixel<T>(sum);
    }
  }
}
