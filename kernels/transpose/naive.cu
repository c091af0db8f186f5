// transpose, rung 1 of 4: a thread per element. Loads coalesce, but a warp's stores go to 32 different rows.
//
//   naive   this file
//   tiled   a tile turns in shared memory, so that stores coalesce too
//   padded  the tile's rows are one word longer, which ends the bank conflicts
//   vector  16-byte loads and stores, with small squares turned in registers
//
// Launch it with block=256, and a block for each tile of 8 rows and 32 columns.

#include "transpose/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) transpose_naive(MATRICES) {
  const Tile<8, 32> tile(PASS_MATRICES);
  const int row = threadIdx.x / 32, column = threadIdx.x % 32;
  if (row < tile.height && column < tile.width) tile.to[column * out_pitch + row] = tile.from[row * x_pitch + column];
}
