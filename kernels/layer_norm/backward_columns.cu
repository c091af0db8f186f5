// The gradients of layer_norm's weight and bias: the sums down each column of grad * n and of grad, where n is the
// normalised x. Each is written as (pieces, width), for sum's kernel to finish. Atomics would not be deterministic.

#include "rows/columns.cuh"
#include "layer_norm/norm.cuh"

struct Sums {
  REAL weight, bias;

  template <class Group>
  __device__ static Sums merge(Group group) {
    return {group.reduce(Add(), 0, [](Sums part) { return part.weight; }),
            group.reduce(Add(), 0, [](Sums part) { return part.bias; })};
  }
};

COLUMN_KERNEL
    layer_norm_backward_columns(const T* x, const T* grad, const Norm* norms, REAL* dweight, REAL* dbias, long long outer,
                                long long rows, long long width, long long piece) {
  const Columns columns(outer, rows, width, piece);
  Sums sums[VEC] = {};
  columns.each([&](Batch batch) {
    Pack<T, VEC> values[BATCH], grads[BATCH];
    batch.load(x, values);
    batch.load(grad, grads);
    UNROLLED for (int k = 0; k < BATCH; k++) {
      const Norm norm = k < batch.rows ? norms[batch.top + k * blockDim.y] : Norm{};
      UNROLLED for (int i = 0; i < VEC; i++) {
        sums[i].weight += grads[k][i] * ((values[k][i] - norm.origin - norm.mean) * norm.scale);
        sums[i].bias += grads[k][i];
      }
    }
  });
  columns.over_piece(sums);
  if (!columns.leads()) return;
  UNROLLED for (int i = 0; i < VEC; i++) dweight[columns.result + i] = sums[i].weight, dbias[columns.result + i] = sums[i].bias;
}
