// Finds the nearest entry of one book (blockIdx.y) for a part of each rotated residual. All the threads of a warp read
// the same entry at once, and each uses it for several rows, so that shared memory keeps up with the arithmetic.
#include "search/pq_layout.cuh"

#ifndef PART
#define PART 12
#endif

constexpr int ROWS = 2, QUADS = PART / 4 + 1;

// A block has ENTRIES threads. The codes of a row start `record` bytes after those of the one before.
extern "C" __global__ void __launch_bounds__(ENTRIES)
    pq_encode(unsigned char* codes, long long record, const float* __restrict__ turned, const float* __restrict__ books, long long count) {
  __shared__ float4 book[ENTRIES][QUADS];  // an entry's values, and then half its squared length
  float own[4 * QUADS] = {};
#pragma unroll
  for (int i = 0; i < PART; i++) {
    own[i] = books[(blockIdx.y * PART + i) * ENTRIES + threadIdx.x];
    own[PART] += 0.5f * own[i] * own[i];
  }
#pragma unroll
  for (int i = 0; i < QUADS; i++) book[threadIdx.x][i] = {own[4 * i], own[4 * i + 1], own[4 * i + 2], own[4 * i + 3]};

  const long long first = (long long)blockIdx.x * ROWS * ENTRIES + threadIdx.x;
  float part[ROWS][PART], best[ROWS];
  int chosen[ROWS] = {};
#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    best[r] = __int_as_float(0x7f800000);
#pragma unroll
    for (int i = 0; i < PART; i++) part[r][i] = turned[(min(first + r * ENTRIES, count - 1) * gridDim.y + blockIdx.y) * PART + i];
  }
  __syncthreads();
#pragma unroll 4
  for (int entry = 0; entry < ENTRIES; entry++) {
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
      const float4 four = book[entry][i];
      own[4 * i] = four.x, own[4 * i + 1] = four.y, own[4 * i + 2] = four.z, own[4 * i + 3] = four.w;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      float cost = own[PART];
#pragma unroll
      for (int i = 0; i < PART; i++) cost = fmaf(-part[r][i], own[i], cost);
      if (cost < best[r]) best[r] = cost, chosen[r] = entry;
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; r++)
    if (const long long row = first + r * ENTRIES; row < count) codes[row * record + blockIdx.y] = chosen[r];
}
