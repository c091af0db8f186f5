#ifndef TA
#define TA float  // the type of a
#endif
#ifndef TB
#define TB TA  // of b, which differs only between the two kinds of fp8
#endif
#ifndef TOUT
#define TOUT TA
#endif
#ifndef TSUM
#define TSUM float  // int for int8
#endif
#ifndef TBIAS
#define TBIAS float
#endif
// Whether neighbours in memory are neighbours along k. The defaults are those of two row-major matrices.
#ifndef A_ALONG_K
#define A_ALONG_K 1
#endif
#ifndef B_ALONG_K
#define B_ALONG_K 0
#endif

#include "common/overlap.cuh"
#include "common/types.cuh"

// A factor is a set of lines of k elements: the rows of a, or the columns of b. Distances are in elements.
struct Factor {
  long long pitch;         // between rows as they are stored
  long long outer, inner;  // between matrices, on the batch's two axes
};

// out is dense: a matrix of m by n for each layer. A layer is one part of k in one product of the batch.
struct Problem {
  Factor a, b;
  const TBIAS* bias;
  const TOUT* addend;
  const float *scale_a, *scale_b;
  float alpha, beta;
  int m, n, k;
  int layers, inner_batch;
  int splits, span;  // k is cut into this many parts, of this length
};

// gogpu passes the whole description. Compiled alone, a kernel takes (a, b, out, m, n, k) for dense matrices.
#ifdef PLANNED
#define PROBLEM const __grid_constant__ Problem p
#define DESCRIBE_PROBLEM
#else
#define PROBLEM int m, int n, int k
#define DESCRIBE_PROBLEM \
  const Problem p = {{A_ALONG_K ? k : m}, {B_ALONG_K ? k : n}, nullptr, nullptr, nullptr, nullptr, 1, 0, m, n, k, 1, 1, 1, k}
#endif

template <class Element, int COUNT> struct alignas(sizeof(Element) * COUNT) Run {
  Element at[COUNT];
};

template <class Element> __device__ TSUM widen(Element x) { return TSUM(x); }

template <bool ALONG_K> __device__ long long offset(const Factor& f, int line, int k) {
  return ALONG_K ? line * f.pitch + k : k * f.pitch + line;
}

// The work of one block.
struct Tile {
  int row, column, layer;
  int outer, inner;  // its place in the batch
  int begin, depth;  // its part of k

  __device__ long long start(const Factor& f) const { return outer * f.outer + inner * f.inner; }
};

__device__ inline Tile in_layer(const Problem& p, int row, int column, unsigned layer) {
  if (p.layers == 1) return {row, column, 0, 0, 0, 0, p.k};
  const unsigned batch = layer / p.splits;
  const int begin = layer % p.splits * p.span;
  return {row, column, int(layer), int(batch / p.inner_batch), int(batch % p.inner_batch), begin, min(p.span, p.k - begin)};
}

template <int ROWS, int COLUMNS> __device__ unsigned count_tiles(const Problem& p) {
  return (p.m + ROWS - 1u) / ROWS * ((p.n + COLUMNS - 1u) / COLUMNS) * p.layers;
}

// Tiles run down a band of rows before they move right. Blocks that run together then cover a patch that is
// nearly square, and share most of their reads in the L2 cache.
template <int ROWS, int COLUMNS> __device__ Tile locate(const Problem& p, unsigned index) {
  const unsigned down = (p.m + ROWS - 1u) / ROWS, across = (p.n + COLUMNS - 1u) / COLUMNS;
  unsigned layer = 0;
  if (p.layers > 1) layer = index / (down * across), index %= down * across;
  const unsigned band = min(8u, down), top = index / (band * across) * band, height = min(band, down - top);
  index -= top * across;
  return in_layer(p, (top + index % height) * ROWS, index / height * COLUMNS, layer);
}
