#include "matmul/problem.cuh"

// One thread's share of reading a factor, in slices of LINES lines by DEPTH, and in runs of V elements.
// Runs are read whole, so stored rows must start at, and have, a multiple of V elements.
template <class Element, bool ALONG_K, int LINES, int DEPTH, int V, int THREADS, class Held = Run<Element, V>> struct Reader {
  // A slice is stored as ROWS rows of ACROSS runs. The thread has run x of the rows y(0) to y(COUNT - 1).
  static constexpr int ROWS = ALONG_K ? LINES : DEPTH, ACROSS = (ALONG_K ? DEPTH : LINES) / V;
  static constexpr int STEP = THREADS / ACROSS, COUNT = ROWS / STEP;
  static_assert(STEP * ACROSS == THREADS && COUNT * STEP == ROWS, "the threads must divide a slice evenly");
  typedef Held Piece;

  const Element* from;
  long long pitch;
  int lines_left, depth_left;  // counted from the thread's first run

  static __device__ int x() { return threadIdx.x % ACROSS; }
  static __device__ int y(int i) { return threadIdx.x / ACROSS + i * STEP; }

  __device__ Reader(const Element* factor, const Factor& f, const Tile& tile, int first, int lines) : pitch(f.pitch) {
    const int line = first + (ALONG_K ? y(0) : x() * V), k = ALONG_K ? x() * V : y(0);
    from = factor + tile.start(f) + offset<ALONG_K>(f, line, tile.begin + k);
    lines_left = lines - line, depth_left = tile.depth - k;
  }

  __device__ bool inside(int i) const {
    return lines_left > (ALONG_K ? i * STEP : 0) && depth_left > (ALONG_K ? 0 : i * STEP);
  }
  __device__ void advance() { from += ALONG_K ? DEPTH : DEPTH * pitch, depth_left -= DEPTH; }

  // Reads the next slice into registers, with zeros beyond the edges.
  __device__ void fetch(Piece (&held)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) held[i] = inside(i) ? *(const Piece*)(from + i * STEP * pitch) : Piece{};
    advance();
  }
};
