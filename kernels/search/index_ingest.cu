// Stores vectors in an index, a warp for each: converts them, pads them with zeros, and finds their squared lengths.
#include "rows/real.cuh"

#ifndef SOURCE
#define SOURCE float
#endif

enum Flaw { NOT_FINITE, OUT_OF_RANGE, TOO_LONG, TOO_SHORT, FLAWS };

// Holds every value of its source, so that a value is rounded only once.
template <class S> struct Exact { using type = float; };
template <> struct Exact<double> { using type = double; };
template <> struct Exact<int> { using type = double; };
template <> struct Exact<unsigned> { using type = double; };
template <> struct Exact<long long> { using type = double; };
template <> struct Exact<unsigned long long> { using type = double; };

// Strides are in bytes, and the pitch in elements. `directed` refuses a row that has lost its direction.
// *first_flaw becomes the least of row * FLAWS + flaw, where rows count from `numbered`.
extern "C" __global__ void index_ingest(T* values, float* norms, const char* source, long long row_stride,
                                        long long stride, long long rows, long long dim, long long pitch,
                                        long long directed, long long numbered, unsigned long long* first_flaw) {
  const long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (row >= rows) return;
  source += row * row_stride;
  values += row * pitch;
  float norm = 0;
  int flaw = FLAWS;
  bool nonzero = false;
#pragma unroll 8
  for (int i = threadIdx.x % 32; i < (int)pitch; i += 32) {
    const Exact<SOURCE>::type given = i < dim ? Exact<SOURCE>::type(*(const SOURCE*)(source + i * stride)) : 0;
    const T stored = T(given);
    const float wide = float(stored);
    values[i] = stored;
    norm += wide * wide;
    nonzero |= given != 0;
    if (!isfinite(wide)) flaw = min(flaw, isfinite(given) ? OUT_OF_RANGE : NOT_FINITE);
  }
  norm = warp_reduce<32>(norm, Add());
  if (threadIdx.x % 32 == 0) norms[row] = norm;
  if (norm > 1e37f) flaw = min(flaw, TOO_LONG);
  if (directed && nonzero && norm < 1e-30f) flaw = min(flaw, TOO_SHORT);
  if (flaw != FLAWS) atomicMin(first_flaw, (unsigned long long)(numbered + row) * FLAWS + flaw);
}
