// Copies a factor so that its rows start at multiples of 16 bytes and end in zeros, as wide loads and the copy engine
// need. With TRANSPOSE it also turns the factor to run along k, as the tensor cores need for all but 16-bit types.
//
// `from` has matrices of rows by columns. A row of `to` has `runs` of 16 bytes. A block of 256 threads writes 64 rows of 256 bytes.

#ifndef WORD
#define WORD int  // any type of the element's size
#endif

#include "matmul/problem.cuh"

constexpr int V = 16 / sizeof(WORD), WIDTH = 16 * V;

extern "C" __global__ void __launch_bounds__(256)
    matmul_pack(const WORD* __restrict__ from, Run<WORD, V>* __restrict__ to, const Factor f, int rows, int columns,
                unsigned runs, unsigned inner_batch) {
#ifdef TRANSPOSE
  const int height = columns, length = rows;
#else
  const int height = rows, length = columns;
#endif
  allow_next_kernel();
  const unsigned across = (runs + 15) / 16, down = (height + 63) / 64;
  const unsigned matrix = blockIdx.x / (across * down);
  const int top = blockIdx.x / across % down * 64, left = blockIdx.x % across * WIDTH;
  from += matrix / inner_batch * f.outer + matrix % inner_batch * f.inner;

#ifdef TRANSPOSE
  __shared__ union {
    WORD elements[WIDTH];
    int words[65];  // one more than a row needs, against bank conflicts
  } turned[64];
#pragma unroll 16
  for (int i = 0; i < WIDTH; i += 4) {
    const int y = threadIdx.x % 64, x = i + threadIdx.x / 64;
    turned[y].elements[x] = top + y < height && left + x < length ? from[(left + x) * f.pitch + top + y] : 0;
  }
  __syncthreads();
#endif

#pragma unroll
  for (int i = 0; i < 64; i += 16) {
    const int y = i + threadIdx.x / 16, x = threadIdx.x % 16, first = left + x * V;
    if (top + y >= height || first >= length) break;
    union {
      Run<WORD, V> run;
      int words[4];
    } piece;
#ifdef TRANSPOSE
#pragma unroll
    for (int j = 0; j < 4; j++) piece.words[j] = turned[y].words[4 * x + j];
#else
#pragma unroll
    for (int j = 0; j < V; j++) piece.run.at[j] = first + j < length ? from[(top + y) * f.pitch + first + j] : 0;
#endif
    to[((long long)matrix * height + top + y) * runs + first / V] = piece.run;
  }
  // This may have started early, beside the other factor's copy. Whoever waits for this one must then find both done.
  wait_for_earlier_kernel();
}
