// conv2d, rung 4 of 4: a filter of rank one is a column times a row, so KH + KW multiply-adds do the
// work of KH * KW. Each row's horizontal sums go straight into the vertical ones, in registers.
//
// Launch it as the blocked rung. Each filter is given as its KW row factors, then its KH column factors.

#include "conv2d/tile.cuh"

#ifndef BY_VALUE
#define BY_VALUE (KW + KH)
#endif

struct Factors {
  float values[BY_VALUE];
};

// Unrolled, the rows of a large filter would take a quarter of a minute to compile.
constexpr int PASSES = R + KH - 1, UNROLLED = PASSES * KW <= 500 ? PASSES : 1;

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_separable(const T* __restrict__ x, T* __restrict__ out, const __grid_constant__ Image image,
                     const __grid_constant__ Factors factors) {
  Tile tile(image);
  tile.load(x);
  const float* filter[SETS];
#pragma unroll
  for (int set = 0; set < SETS; set++)
    filter[set] = factors.values + (BY_VALUE == KW + KH ? 0 : tile.plane_filter() + tile.set_of(set)) * (KW + KH);
  tile.wait();

  float sums[R][V] = {};
  const auto emit = [&](int r) {
#pragma unroll
    for (int j = 0; j < V; j++) sums[r][j] *= GAIN;
    tile.emit(out, r, sums[r]);
  };
#pragma unroll UNROLLED
  for (int row = 0; row < PASSES; row++) {
    float window[WINDOW], across[V] = {};
    read_window(window, row);
#pragma unroll
    for (int kx = 0; kx < KW; kx++)
#pragma unroll
      for (int j = 0; j < V; j++) across[j] += filter[j % SETS][kx] * window[j + kx * STEP];
#pragma unroll
    for (int r = 0; r < R; r++) {
      if (row - r < 0 || row - r >= KH) continue;
#pragma unroll
      for (int j = 0; j < V; j++) sums[r][j] += filter[j % SETS][KW + row - r] * across[j];
    }
    if (UNROLLED > 1 && row >= KH - 1) emit(row - KH + 1);
  }
#pragma unroll
  for (int r = 0; r < (UNROLLED > 1 ? 0 : R); r++) emit(r);
  tile.finish(out);
}
