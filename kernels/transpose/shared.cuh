#include "transpose/tile.cuh"

// A tile's sides are powers of two. Narrow matrices take narrow tiles.
#ifndef TILE_ROWS
#define TILE_ROWS 64
#endif
#ifndef TILE_COLUMNS
#define TILE_COLUMNS 64
#endif

constexpr int EACH = TILE_ROWS * TILE_COLUMNS / THREADS;

// Shares out a rectangle of an array in row-major order, and calls visit(k, row, column, element, inside) for each of
// this thread's elements.
template <int WIDTH, class Pointer, class Visit>
__device__ void each(Pointer corner, long long pitch, int height, int width, Visit visit) {
  constexpr int ACROSS = WIDTH < THREADS ? WIDTH : THREADS, DOWN = THREADS / ACROSS, TURNS = WIDTH / ACROSS;
  const int top = threadIdx.x / ACROSS, left = threadIdx.x % ACROSS;
  corner += top * pitch + left;
#pragma unroll
  for (int k = 0; k < EACH; k++) {
    const int row = top + k / TURNS * DOWN, column = left + k % TURNS * ACROSS;
    visit(k, row, column, corner + k % TURNS * ACROSS, row < height && column < width);
    if (k % TURNS == TURNS - 1) corner += DOWN * pitch;
    asm("" : "+l"(corner));  // or the compiler would multiply each address out afresh
    __builtin_assume(__isGlobal(corner));
  }
}

// A bank is four bytes wide. Rows that are narrower share banks as it is, and need no padding.
__device__ constexpr int padded(int words) {
  return words * sizeof(WORD) <= 4 ? words : words + (3 + sizeof(WORD)) / sizeof(WORD);
}

template <class AnyTile, int PITCH>
__device__ void load_tile(const AnyTile& tile, long long x_pitch, WORD (&shared)[TILE_ROWS][PITCH]) {
  // Asking for all of a thread's words before using the first keeps enough loads in flight.
  WORD held[EACH] = {};
  each<TILE_COLUMNS>(tile.from, x_pitch, tile.height, tile.width, [&](int k, int, int, const WORD* from, bool inside) {
    if (inside) held[k] = *from;
  });
  each<TILE_COLUMNS>(tile.from, 0, 0, 0, [&](int k, int row, int column, const WORD*, bool) { shared[row][column] = held[k]; });
  __syncthreads();
}

// The block writes the tile to shared memory by rows, which lie PITCH words apart, and reads it back by columns.
template <int PITCH>
__device__ void through_shared(MATRICES) {
  __shared__ WORD shared[TILE_ROWS][PITCH];
  const Tile<TILE_ROWS, TILE_COLUMNS> tile(PASS_MATRICES);
  load_tile(tile, x_pitch, shared);
  each<TILE_ROWS>(tile.to, out_pitch, tile.width, tile.height, [&](int, int column, int row, WORD* to, bool inside) {
    const WORD word = shared[row][column];
    if (inside) *to = word;
  });
}
