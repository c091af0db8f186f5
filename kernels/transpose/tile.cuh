#include "common/word.cuh"

// x holds matrices of (rows, columns), and out of (columns, rows). A pitch is the distance between two of an array's
// rows, and a step that between two of its matrices, in elements. blockIdx.y is the matrix.
#define MATRICES                                                                                              \
  const WORD *__restrict__ x, WORD *__restrict__ out, long long rows, long long columns, long long x_pitch, \
      long long out_pitch, long long x_step, long long out_step
#define PASS_MATRICES x, out, rows, columns, x_pitch, out_pitch, x_step, out_step

constexpr int THREADS = 256;

// The part of a matrix that a block moves: where it starts in each array, and how much of it is inside.
template <int HEIGHT, int WIDTH, int ADVANCE = HEIGHT>
struct Tile {
  const WORD* from;
  WORD* to;
  int height, width;
  bool topmost;

  __device__ Tile(MATRICES) {
    const unsigned down = (rows + ADVANCE - 1ull) / ADVANCE;
    const long long top = (long long)(blockIdx.x % down) * ADVANCE, left = (long long)(blockIdx.x / down) * WIDTH;
    topmost = top == 0;
    from = x + blockIdx.y * x_step + top * x_pitch + left;
    to = out + blockIdx.y * out_step + left * out_pitch + top;
    height = min(rows - top, (long long)HEIGHT), width = min(columns - left, (long long)WIDTH);
  }
};
