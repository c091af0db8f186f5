// The gradient of layer_norm's input. With n the normalised row and g = grad * weight,
// dx = (g - mean(g) - n * mean(g * n)) * scale. It leaves each row's Norm for backward_columns.cu.

#include "layer_norm/moments.cuh"

// Moments, with the sums of g and of g * (x - mean).
struct Slopes : Moments {
  REAL level, tilt;

  template <class Group>
  __device__ static Slopes merge(Group group) {
    const Moments all = Moments::merge(group);
    return {all, group.reduce(Add(), 0, [](Slopes part) { return part.level; }),
            group.reduce(Add(), 0, [&](Slopes part) { return part.tilt + part.level * (part.mean - all.mean); })};
  }
};

ROW_KERNEL layer_norm_backward(const T* x, const T* grad, const WT* __restrict__ weight, T* dx, REAL eps, Norm* norms,
                               long long rows, long long width, Slopes* between, unsigned pieces) {
  const Share share(dx, rows, width, pieces);
  const REAL origin = origin_of(share, x, width, norms);
  Held values = share.load(x), grads = share.load(grad);

  REAL g[SLOTS];
  Slopes mine = {moments_of(share, values, origin), 0, 0};
  share.each([&](auto part) {
    const auto weights = parameters<WEIGHT>(part, weight, 1);
    UNROLLED for (int i = 0; i < part.SIZE; i++) {
      const int slot = part.slot + i;
      mine.level += g[slot] = grads[slot] * weights[i];
      mine.tilt += g[slot] * (values[slot] - origin - mine.mean);
    }
  });
  const Slopes row = share.over_row(mine, between);
  if (SPLIT == 1) return;

  const REAL scale = row.scale(eps), level = row.level / row.count, tilt = row.tilt / row.count * scale * scale;
  if (share.leads && share.piece == 0) {
    if (!SPLIT) norms[share.row].origin = origin;
    norms[share.row].mean = row.mean;
    norms[share.row].scale = scale;
  }
  share.store(dx, [&](int slot) { return (g[slot] - level - (values[slot] - origin - row.mean) * tilt) * scale; });
}
