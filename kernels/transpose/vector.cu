// transpose, rung 4 of 4: every access moves a pack of VEC elements. A thread loads a square of VEC packs and turns it
// in registers, so that shared memory only has to reorder whole packs.
//
// The sides, pitches and addresses are multiples of VEC elements, which is 4 as the macros stand. Other matrices take
// padded.cu or ragged.cu. Launch it with block=256, and a block for each tile of 16 * VEC rows and columns.

#include "transpose/tile.cuh"

#ifndef VEC
#define VEC 4
#endif

constexpr int ACROSS = 16, DOWN = THREADS / ACROSS;  // a tile's squares

struct alignas(VEC * sizeof(WORD)) Pack {
  WORD at[VEC];
};

extern "C" __global__ void __launch_bounds__(THREADS) transpose_vector(MATRICES) {
  // Pack p of the turned tile's row r is kept at p ^ (r / VEC). That spreads a column over the banks, as padding does.
  __shared__ Pack turned[ACROSS * VEC][DOWN];
  const Tile<DOWN * VEC, ACROSS * VEC> tile(PASS_MATRICES);

  const int down = threadIdx.x / ACROSS, across = threadIdx.x % ACROSS;
  if (down * VEC < tile.height && across * VEC < tile.width) {
    Pack square[VEC];
#pragma unroll
    for (int i = 0; i < VEC; i++) square[i] = *(const Pack*)(tile.from + (down * VEC + i) * x_pitch + across * VEC);
#pragma unroll
    for (int j = 0; j < VEC; j++) {
      Pack column;
#pragma unroll
      for (int i = 0; i < VEC; i++) column.at[i] = square[i].at[j];
      turned[across * VEC + j][down ^ across % DOWN] = column;
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < VEC; k++) {
    const int row = k * ACROSS + threadIdx.x / DOWN, pack = threadIdx.x % DOWN;
    if (row < tile.width && pack * VEC < tile.height)
      *(Pack*)(tile.to + row * out_pitch + pack * VEC) = turned[row][pack ^ row / VEC % DOWN];
  }
}
