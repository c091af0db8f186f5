// softmax's last rung along any axis but the last. One pass finds each column's maximum and sum together, and a
// second writes the result.

#include "rows/columns.cuh"
#include "softmax/peak.cuh"

COLUMN_KERNEL
    softmax_columns(const T* x, T* out, long long outer, long long length, long long inner, long long piece, Peak* between) {
  const Columns columns(outer, length, inner, piece);
  Pack<T, VEC> packs[BATCH];
  Peak peaks[VEC];
  UNROLLED for (Peak& peak : peaks) peak = {LOWEST, 0};
  columns.over_columns(peaks, between, [&](Batch batch) {
    batch.load(x, packs, MINUS_INFINITY);
    UNROLLED for (int i = 0; i < VEC; i++) {
      Peak next = peaks[i];
      UNROLLED for (const auto& pack : packs) next.top = max(next.top, pack[i]);
      next.sum *= exponential(peaks[i].top - next.top);
      UNROLLED for (const auto& pack : packs) next.sum += exponential(pack[i] - next.top);
      peaks[i] = next;
    }
  });
  if (SPLIT == 1) return;

  REAL scales[VEC];
  UNROLLED for (int i = 0; i < VEC; i++) scales[i] = 1 / peaks[i].sum;
  columns.each([&](Batch batch) {
    batch.load(x, packs);
    batch.store(out, [&](int k, int i) { return exponential(packs[k][i] - peaks[i].top) * scales[i]; });
  });
}
