// The gradient of softmax along rows: dx = y * (grad - sum(y * grad)).

#include "rows/share.cuh"
#include "rows/total.cuh"

ROW_KERNEL softmax_backward(const T* y, const T* grad, T* dx, long long rows, long long width, Total* between,
                            unsigned pieces) {
  const Share share(dx, rows, width, pieces);
  const Held ys = share.load(y), grads = share.load(grad);
  Total mine = {0};
  UNROLLED for (int slot = 0; slot < SLOTS; slot++) mine.sum += ys[slot] * grads[slot];
  const Total row = share.over_row(mine, between);
  if (SPLIT != 1) share.store(dx, [&](int slot) { return ys[slot] * (grads[slot] - row.sum); });
}
