// sum, rung 4 of 4: 16-byte loads, several in flight for each thread.
//
// x is (rows, width), and out is (rows, pieces). As the macros stand, width is a multiple of 4, and a piece has 16
// elements for each thread of a block. Launch it with grid=rows * pieces, and a block that is a multiple of 32.
// Other axes than the last take columns.cu.

#ifndef SPLIT
#define SPLIT 1
#endif
#define COLUMN long long  // a whole array can be one row
#include "rows/share.cuh"
#include "rows/total.cuh"
#include "sum/result.cuh"

ROW_KERNEL sum_vector(const T* x, OUT* out, long long rows, long long width, unsigned pieces) {
  // Following x's own alignment would make the order of the additions, and so the rounding, depend on its address.
  const Share share(nullptr, rows, width, pieces);
  const Held values = share.load(x);
  Total mine = {0};
  UNROLLED for (int slot = 0; slot < SLOTS; slot++) mine.sum += values[slot];
  if (SPLIT) {
    const Total piece = share.over_piece(mine);
    if (share.leads) out[share.row * pieces + share.piece] = (OUT)piece.sum;
  } else {
    const Total row = share.over_row<Total>(mine, nullptr);
    if (share.leads && share.piece == 0) out[share.row] = (OUT)row.sum;
  }
}
