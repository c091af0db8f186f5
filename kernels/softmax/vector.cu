// softmax, rung 4 of 4: 16-byte loads, with the row in registers. Each element is read once.
//
// x and out are (rows, width). As the macros stand, width is a multiple of 4, up to 16,384. Launch it with grid=rows
// and a block of width / 16 threads, rounded up to a multiple of 32. Pass None for `between`, and 1 for `pieces`.
// Other axes than the last take columns.cu.

#include "rows/share.cuh"
#include "softmax/peak.cuh"

ROW_KERNEL softmax_vector(const T* x, T* out, long long rows, long long width, Peak* between, unsigned pieces) {
  const Share share(out, rows, width, pieces);
  Held values = share.load(x, MINUS_INFINITY);

  Peak mine = {LOWEST, 0};
  UNROLLED for (int slot = 0; slot < SLOTS; slot++) mine.top = max(mine.top, values[slot]);
  values.next_pass();
  REAL terms[SLOTS];
  UNROLLED for (int slot = 0; slot < SLOTS; slot++) mine.sum += terms[slot] = exponential(values[slot] - mine.top);

  const Peak row = share.over_row(mine, between);
  if (SPLIT == 1) return;
  values.next_pass();
  const REAL scale = (CROWDED ? 1 : exponential(mine.top - row.top)) / row.sum;
  share.store(out, [&](int slot) { return (CROWDED ? exponential(values[slot] - row.top) : terms[slot]) * scale; });
}
