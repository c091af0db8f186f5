// transpose's last rung for large matrices whose rows in out do not start on a sector of 32 bytes. Writing part of a
// sector is slow, so tiles overlap by one, and each row is written from its first boundary in the tile to its last.

#include "transpose/shared.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) transpose_ragged(MATRICES) {
  constexpr int SECTOR = 32 / sizeof(WORD), ADVANCE = TILE_ROWS - SECTOR;
  __shared__ WORD shared[TILE_ROWS][padded(TILE_COLUMNS)];
  const Tile<TILE_ROWS, TILE_COLUMNS, ADVANCE> tile(PASS_MATRICES);
  load_tile(tile, x_pitch, shared);
  each<TILE_ROWS>(tile.to, out_pitch, tile.width, TILE_ROWS, [&](int, int column, int thread, WORD* to, bool inside) {
    // The last threads come round to the words before the first boundary, which the tile above has if there is one.
    const int skip = (thread - unsigned((unsigned long long)to) / sizeof(WORD)) % SECTOR;
    const int row = unsigned(thread + skip) % TILE_ROWS;
    const WORD word = shared[row][column];
    if (inside && row < tile.height && (thread < ADVANCE || (tile.topmost && row < skip))) to[row - thread] = word;
  });
}
