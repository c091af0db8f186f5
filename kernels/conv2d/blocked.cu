// conv2d, rung 3 of 4: each thread keeps R x V sums and BAND rows of the filter in registers.
//
// The tiled rung reads shared memory twice for every multiply-add. Here a value read once feeds up to
// BAND * KW of them, so small filters run at the speed of memory and large ones near that of the ALUs.
// Launch it with block=(TX, TY), a block for every ADVANCE columns, TILE_H rows and plane, and the tile's shared memory.

#include "conv2d/tile.cuh"

#ifndef BAND
#define BAND KH
#endif

// Weights from the host travel with the launch, which needs no upload and can be captured in a graph.
#ifdef BY_VALUE
struct Weights {
  float values[BY_VALUE];
  __device__ float operator[](long long i) const { return values[i]; }
};
#else
typedef const WT* Weights;
#endif

constexpr int FILTER_PITCH = round_up(KW, 4);
typedef float Filters[SETS][KH][FILTER_PITCH];

// Adds filter rows [first, first + COUNT) to the sums. In the last band, rows leave as soon as they are complete.
template <int COUNT, bool LAST>
__device__ __forceinline__ void add_band(Tile& tile, const Filters& filters, int first, float (&sums)[R][V], T* out) {
  alignas(16) float w[SETS][COUNT][FILTER_PITCH];
#pragma unroll
  for (int set = 0; set < SETS; set++)
#pragma unroll
    for (int i = 0; i < COUNT * FILTER_PITCH / 4; i++)
      ((float4*)w[set])[i] = ((const float4*)filters[tile.set_of(set)][first])[i];

#pragma unroll
  for (int row = 0; row < R + COUNT - 1; row++) {
    float window[WINDOW];
    read_window(window, first + row);
#pragma unroll
    for (int kx = 0; kx < KW; kx++)
#pragma unroll
      for (int ky = 0; ky < COUNT; ky++) {
        if (row - ky < 0 || row - ky >= R) continue;
#pragma unroll
        for (int j = 0; j < V; j++) sums[row - ky][j] += w[j % SETS][ky][kx] * window[j + kx * STEP];
      }
    if (LAST && row >= COUNT - 1) tile.emit(out, row - COUNT + 1, sums[row - COUNT + 1]);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_blocked(const T* __restrict__ x, T* __restrict__ out, const __grid_constant__ Image image,
                   const __grid_constant__ Weights weight) {
  __shared__ alignas(16) Filters filters;
  Tile tile(image);
  tile.load(x);
  for (unsigned i = tile.thread; i < SETS * KH * KW; i += THREADS)
    filters[i / (KH * KW)][i / KW % KH][i % KW] =
        GAIN * float(weight[(long long)tile.plane_filter() * KH * KW + stored(i)]);
  tile.wait();

  float sums[R][V] = {};
  if constexpr (BAND >= KH) {
    add_band<KH, true>(tile, filters, 0, sums, out);
  } else {
    // A loop, so that the code stays within the instruction cache.
#pragma unroll 1
    for (int first = 0; first + BAND <= KH; first += BAND) add_band<BAND, false>(tile, filters, first, sums, out);
    if constexpr (KH % BAND > 0) add_band<KH % BAND, false>(tile, filters, KH - KH % BAND, sums, out);
#pragma unroll
    for (int r = 0; r < R; r++) tile.emit(out, r, sums[r]);
  }
  tile.finish(out);
}
