// The gradient of conv2d's image, near the edges of a replicated or reflected one.
//
// Elsewhere that gradient is the flipped filter over grad, which the forward kernels compute. Here a pixel also stands
// for places outside the image, so a thread sums over all of them and overwrites the forward kernel's value.
// The frame is `rows` deep at the top and the bottom, and `columns` wide at the sides. Its parts do not overlap.

#include "conv2d/pixel.cuh"

// The nth place, of as many as the filter has taps, that may stand for i: those before the image, i, and those after.
__device__ inline long long place(int nth, int before, long long i, long long n) {
  return nth < before ? nth - before : nth == before ? i : n + nth - before - 1;
}

// Spreads [0, count) over both ends of [0, n).
__device__ inline long long at_ends(long long i, long long count, long long n) { return i < count / 2 ? i : n - count + i; }

extern "C" __global__ void conv2d_fold_edges(const T* __restrict__ grad, const WT* __restrict__ weight, T* __restrict__ out,
                                             long long planes, long long height, long long width, int step, int filters,
                                             int border, int rows, int columns) {
  const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, pixel = index / step;
  const long long across = rows * width, beside = pixel - across;
  if (beside >= (height - rows) * columns) return;
  const int channel = index % step;
  const long long row = beside < 0 ? at_ends(pixel / width, rows, height) : rows / 2 + beside / columns;
  const long long column = beside < 0 ? pixel % width : at_ends(beside % columns, columns, width);

  unsigned down = 0, along = 0;  // a bit for each place that stands for this pixel
#pragma unroll 1
  for (int n = 0; n < KH; n++) down |= unsigned(inside(place(n, ABOVE, row, height), height, border) == row) << n;
#pragma unroll 1
  for (int n = 0; n < KW; n++) along |= unsigned(inside(place(n, LEFT, column, width), width, border) == column) << n;

  for (long long plane = blockIdx.y; plane < planes; plane += gridDim.y) {
    const WT* filter = weight + (filters == 1 ? 0 : step == 1 ? plane % filters : channel) * KH * KW;
    const long long origin = plane * height * width * step + channel;
    float sum = 0;
    for (unsigned ys = down; ys; ys &= ys - 1)
      for (unsigned xs = along; xs; xs &= xs - 1) {
        // Tap (ky, kx) of output (y - ky, x - kx) read this place.
        const long long y = place(__ffs(ys) - 1, ABOVE, row, height) + ABOVE;
        const long long x = place(__ffs(xs) - 1, LEFT, column, width) + LEFT;
        const int first = max(x - width + 1, 0ll), last = min(x, KW - 1ll);
        float part = 0;
#pragma unroll 1
        for (int ky = max(y - height + 1, 0ll); ky <= min(y, KH - 1ll); ky++) {
          const T* line = grad + origin + ((y - ky) * width + x) * step;
#pragma unroll
          for (int kx = 0; kx < KW; kx++)
            if (kx >= first && kx <= last) part += float(filter[ky * KW + kx]) * float(line[-(long long)kx * step]);
        }
        sum += part;
      }
    out[origin + (row * width + column) * step] = to_pixel<T>(sum);
  }
}
