// layer_norm, rung 4 of 4: 16-byte loads, with the row in registers, so that each element is read once.
//
// x and out are (rows, width). As the macros stand, width is a multiple of 4, up to 16,384, and weight and bias are
// given. Launch it with grid=rows and a block of width / 16 threads, rounded up to a multiple of 32. Pass None for
// `norms` and `between`, and 1 for `pieces`.

#include "layer_norm/moments.cuh"

ROW_KERNEL layer_norm_vector(const T* x, const WT* __restrict__ weight, const BT* __restrict__ bias, T* out, REAL eps,
                             Norm* norms, long long rows, long long width, Moments* between, unsigned pieces) {
  const Share share(out, rows, width, pieces);
  const REAL origin = origin_of(share, x, width, norms);
  Held values = share.load(x);

  const Moments row = share.over_row(moments_of(share, values, origin), between);
  if (SPLIT == 1) return;
  const REAL scale = row.scale(eps), shift = -row.mean * scale;
  share.each([&](auto part) {
    const auto weights = parameters<WEIGHT>(part, weight, 1);
    const auto biases = parameters<BIAS>(part, bias, 0);
    part.store(out + share.start, [&](int i) {
      return ((values[part.slot + i] - origin) * scale + shift) * weights[i] + biases[i];
    });
  });
}
