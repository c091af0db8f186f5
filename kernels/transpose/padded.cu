// transpose, rung 3 of 4: each row of the tile is one bank longer, so that a column's elements lie in different
// banks, and a warp reads them all at once.
//
// Launch it with block=256, and a block for each tile of 64 rows and 64 columns.

#include "transpose/shared.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) transpose_padded(MATRICES) {
  through_shared<padded(TILE_COLUMNS)>(PASS_MATRICES);
}
