// The gradient of softmax along any axis but the last: dx = y * (grad - sum(y * grad)).

#include "rows/columns.cuh"
#include "rows/total.cuh"

COLUMN_KERNEL
    softmax_backward_columns(const T* y, const T* grad, T* dx, long long outer, long long length, long long inner,
                             long long piece, Total* between) {
  const Columns columns(outer, length, inner, piece);
  Pack<T, VEC> ys[BATCH], grads[BATCH];
  Total dots[VEC] = {};
  columns.over_columns(dots, between, [&](Batch batch) {
    batch.load(y, ys);
    batch.load(grad, grads);
    UNROLLED for (int k = 0; k < BATCH; k++)
      UNROLLED for (int i = 0; i < VEC; i++) dots[i].sum += ys[k][i] * grads[k][i];
  });
  if (SPLIT == 1) return;
  columns.each([&](Batch batch) {
    batch.load(y, ys);
    batch.load(grad, grads);
    batch.store(dx, [&](int k, int i) { return ys[k][i] * (grads[k][i] - dots[i].sum); });
  });
}
