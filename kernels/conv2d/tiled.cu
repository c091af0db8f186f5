// conv2d, rung 2 of 4: a block loads a tile and its halo into shared memory, so that each pixel is
// fetched, converted and tested against the border once instead of KH * KW times.
//
// The arguments are those of the naive rung. Launch it with block=(32, 8) and
// grid=(ceil(width / 32), ceil(height / 32), planes * step).

#include "conv2d/pixel.cuh"

constexpr int TILE = 32;

extern "C" __global__ void conv2d_tiled(const T* __restrict__ x, const WT* __restrict__ weight, T* __restrict__ out,
                                        long long planes, long long height, long long width, int step, int filters,
                                        int border) {
  constexpr int ROWS = TILE + KH - 1, COLUMNS = TILE + KW - 1;
  __shared__ float tile[ROWS][COLUMNS];
  __shared__ float filter[KH * KW];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  const long long left = (long long)blockIdx.x * TILE;

  // A grid has at most 65,535 blocks along y and z, so a block may have more than one tile.
  for (long long channel = blockIdx.z; channel < planes * step; channel += gridDim.z) {
    const long long origin = channel / step * height * width * step + channel % step;
    for (long long top = (long long)blockIdx.y * TILE; top < height; top += (long long)gridDim.y * TILE) {
      for (int i = thread; i < KH * KW; i += threads) filter[i] = float(weight[channel % filters * KH * KW + stored(i)]);
      for (int i = thread; i < ROWS * COLUMNS; i += threads) {
        const long long y = inside(top + i / COLUMNS - ABOVE, height, border);
        const long long at = inside(left + i % COLUMNS - LEFT, width, border);
        tile[i / COLUMNS][i % COLUMNS] = y < 0 || at < 0 ? 0.f : float(x[origin + (y * width + at) * step]);
      }
      __syncthreads();

      for (int row = threadIdx.y; row < TILE && top + row < height; row += blockDim.y) {
        float sum = 0;
        for (int ky = 0; ky < KH; ky++)
          for (int kx = 0; kx < KW; kx++) sum += filter[ky * KW + kx] * tile[row + ky][threadIdx.x + kx];
        if (left + threadIdx.x < width)
          out[origin + ((top + row) * width + left + threadIdx.x) * step] = to_pixel<T>(sum);
      }
      __syncthreads();  // before the next tile overwrites this one
    }
  }
}
