// transpose, rung 2 of 4: a tile turns in shared memory, so that both loads and stores coalesce. But shared memory has
// 32 banks, and a column of the tile lies all in one, so a warp's 32 reads of it take turns.
//
// Launch it with block=256, and a block for each tile of 64 rows and 64 columns.

#include "transpose/shared.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) transpose_tiled(MATRICES) {
  through_shared<TILE_COLUMNS>(PASS_MATRICES);
}
