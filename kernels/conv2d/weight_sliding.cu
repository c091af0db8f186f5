// The gradient of conv2d's filter where a tile does not fit, as with many channels last.
//
// A thread takes one channel and one row of the filter, and slides a window of x along rows of the image. Neighbouring
// threads take neighbouring channels. `partial` is (parts, channels, KH, KW), and weight_total.cu adds it up.

#include "conv2d/pixel.cuh"

extern "C" __global__ void conv2d_weight_sliding(const T* __restrict__ x, const T* __restrict__ grad, float* __restrict__ partial,
                                                 long long planes, long long height, long long width, long long step,
                                                 long long channels, long long parts, int border) {
  const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const long long channel = index % channels, part = index / channels / KH, group = channels / step;
  const int ky = index / channels % KH;
  if (part >= parts) return;

  float totals[KW] = {};
  for (long long line = part; line < planes / group * height; line += parts) {
    const long long origin = (line / height * group + channel / step) * height * width * step + channel % step;
    const long long row = line % height, y = inside(row + ky - ABOVE, height, border);
    const T *from = x + origin + y * width * step, *g = grad + origin + row * width * step;
    const auto pixel = [&](long long column) {
      const long long at = inside(column, width, border);
      return y < 0 || at < 0 ? 0.f : float(from[at * step]);
    };
    float window[KW], sums[KW] = {};
#pragma unroll
    for (int kx = 1; kx < KW; kx++) window[kx] = pixel(kx - 1 - LEFT);
    const auto slide = [&](float next, float factor) {
#pragma unroll
      for (int kx = 0; kx < KW; kx++) window[kx] = kx + 1 < KW ? window[kx + 1] : next, sums[kx] += factor * window[kx];
    };
    // Away from the border no branch stands between loads, so several are in flight.
    constexpr int RIGHT = KW - 1 - LEFT;
    long long column = 0;
#pragma unroll 8
    for (; column < (y < 0 ? 0 : width - RIGHT); column++) slide(from[(column + RIGHT) * step], g[column * step]);
#pragma unroll 1
    for (; column < width; column++) slide(pixel(column + RIGHT), g[column * step]);
#pragma unroll
    for (int kx = 0; kx < KW; kx++) totals[kx] += sums[kx];
  }
#pragma unroll
  for (int kx = 0; kx < KW; kx++) partial[((part * channels + channel) * KH + ky) * KW + kx] = totals[kx];
}
