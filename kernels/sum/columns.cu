// sum's last rung along any axis but the last. x is (outer, length, inner), and out is (outer, pieces, inner).

#include "rows/columns.cuh"
#include "rows/total.cuh"
#include "sum/result.cuh"

COLUMN_KERNEL
    sum_columns(const T* x, OUT* out, long long outer, long long length, long long inner, long long piece) {
  const Columns columns(outer, length, inner, piece);
  Total totals[VEC] = {};
  columns.each([&](Batch batch) {
    Pack<T, VEC> packs[BATCH];
    batch.load(x, packs);
    UNROLLED for (int i = 0; i < VEC; i++) {
      REAL sum = 0;
      UNROLLED for (const auto& pack : packs) sum += pack[i];
      totals[i].sum += sum;
    }
  });
  columns.over_piece(totals);
  if (!columns.leads()) return;
  const auto sums = Pack<OUT, VEC>::of([&](int i) { return totals[i].sum; });
  // out's alignment must not decide VEC, on which the order of the additions depends.
  if ((unsigned long long)out % sizeof sums.words[0] == 0) return sums.store(out + columns.result);
  UNROLLED for (int i = 0; i < VEC; i++) out[columns.result + i] = (OUT)totals[i].sum;
}
