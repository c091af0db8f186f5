// The gradient of conv2d's filter: for each tap, the sum of grad times the image shifted by that tap.
//
// A block loads tiles of x as the forward kernel does, and a thread keeps R x V elements of grad in registers. Each
// warp adds to partial sums of its own, which weight_total.cu adds up in a fixed order, so results repeat exactly.
// `partial` is (parts, filters, KH, KW). gridDim.z is a multiple of the filters that planes have.

#include "conv2d/tile.cuh"

static_assert(GAIN == 1, "only floating images have gradients");

// The elements of grad that face this thread's part of the tile.
__device__ inline void read_grad(float (&g)[R][V], const T* __restrict__ from, long long pitch, int rows, int columns) {
#pragma unroll
  for (int r = 0; r < R; r++, from += pitch) {
    Pack p = {};
    if (ALIGNED && r < rows && columns > 0) p = *(const Pack*)from;
#pragma unroll
    for (int j = 0; j < V; j++) g[r][j] = ALIGNED ? unpack<T>(p, j) : r < rows && j < columns ? float(from[j]) : 0;
  }
}

__device__ inline void add_tile(const Tile& tile, const T* __restrict__ grad, float* partial, bool first) {
  const int row = threadIdx.y * R, column = threadIdx.x * V, lane = tile.thread % 32;
  // Beyond these the tile holds rubbish, which even a zero must not multiply.
  const int rows = tile.rows - row, columns = min(tile.columns, ADVANCE) - column;
  float g[R][V];
  read_grad(g, tile.output_row(const_cast<T*>(grad), row) + column, tile.image.length, rows, columns);
  tile.wait();

#pragma unroll 1
  for (int ky = 0; ky < KH; ky++) {
    float total[SETS], sums[SETS][KW] = {};  // lane kx keeps the totals of tap kx
#pragma unroll
    for (int set = 0; set < SETS; set++) total[set] = first || lane >= KW ? 0 : partial[(set * KH + ky) * KW + lane];
#pragma unroll
    for (int r = 0; r < R; r++) {
      if (r >= rows) break;
      float window[WINDOW];
      read_window(window, r + ky);
#pragma unroll
      for (int j = 0; j < V; j++)
#pragma unroll
        for (int kx = 0; kx < KW; kx++)
          if (j < columns) sums[j % SETS][kx] += g[r][j] * window[j + kx * STEP];
    }
#pragma unroll
    for (int set = 0; set < SETS; set++) {
#pragma unroll
      for (int kx = 0; kx < KW; kx++) {
        float sum = sums[0][kx];
#pragma unroll
        for (int j = 1; j < SETS; j++) sum = tile.set_of(j) == set ? sums[j][kx] : sum;
#pragma unroll
        for (int by = 16; by > 0; by /= 2) sum += __shfl_xor_sync(~0u, sum, by);
        if (lane == kx) total[set] += sum;
      }
      if (lane < KW) partial[(set * KH + ky) * KW + lane] = total[set];
    }
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_weight_blocked(const T* __restrict__ x, const T* __restrict__ grad, float* __restrict__ partial, Image image,
                          long long planes) {
  const int plane_filters = image.filters / SETS, warp = (threadIdx.y * TX + threadIdx.x) / 32;
  const long long block = ((long long)blockIdx.z / plane_filters * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  partial += ((block * (THREADS / 32) + warp) * image.filters + blockIdx.z % plane_filters) * KH * KW;
  for (image.first_plane = 0; image.first_plane + blockIdx.z < planes; image.first_plane += gridDim.z)
    for (image.first_band = 0; (image.first_band + blockIdx.y) * TILE_H < image.height; image.first_band += gridDim.y) {
      const Tile tile(image);
      tile.load(x);
      add_tile(tile, grad, partial, image.first_plane + image.first_band == 0);
      __syncthreads();  // before the next tile overwrites this one
    }
}
