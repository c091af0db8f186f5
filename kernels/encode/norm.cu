// A layer norm as a kernel, with a warp for each token. It writes x, for products that cannot normalise y themselves.
// With QUANTIZE it writes the standardised row in fp8, by a scale of the row's own. That makes its largest value
// exact, which matters because a few tokens of real models are nearly all one outlier.
#ifndef QUANTIZE
#define QUANTIZE 0
#endif
#include "encode/row.cuh"

extern "C" __global__ void __launch_bounds__(256)
    encode_norm(const Batch* batch, const T* y, const float* norm, T* x, void* narrow, float* scales, float eps) {
  const int token = own_token(), tokens = batch->tokens;
  wait_for_earlier_kernel();
  allow_next_kernel();
  if (token >= tokens) return;
  Row row;
  row.add(y + token * HIDDEN);
  row.standardize(eps);
#if QUANTIZE
  const float scale = fmaxf(row.reduce(Larger(), [](float x) { return fabsf(x); }), 1e-6f) / 448;
  row.store((__nv_fp8_e4m3*)narrow + token * HIDDEN, 1 / scale);
  if (threadIdx.x % 32 == 0) scales[token] = scale;
#endif
  if (x) row.rescale(norm), row.store(x + token * HIDDEN);
}
