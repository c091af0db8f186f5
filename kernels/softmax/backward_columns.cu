// The gradient of softmax along any axis but the last: dx = y * (grad - sum(y * grad)).

#include "rows/columns.cuh"
#include "rows/total.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax_backward_columns(const T* y, const T* grad, T* dx, long long outer, long long length, long long inner,
                             long long piece, Total* between) {
  const Columns columns(outer, length, inner, piece);
  Pack<T, VEC> ys[BATCH], grads[BATCH];
  Total dots[VEC] = {};
  columns.over_columns(dots, between, [&](long long top) {
    columns.load(y, top, ys);
    columns.load(grad, top, grads);
    UNROLLED for (int k = 0; k < BATCH; k++)
      UNROLLED for (int i = 0; i < VEC; i++) dots[i].sum += ys[k][i] * grads[k][i];
  });
  if (SPLIT == 1) return;
  columns.each([&](long long top) {
    columns.load(y, top, ys);
    columns.load(grad, top, grads);
    columns.store(dx, top, [&](int k, int i) { return ys[k][i] * (grads[k][i] - dots[i].sum); });
  });
}
