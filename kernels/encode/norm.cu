// A layer norm as a kernel, with a warp for each token. It writes x, for products that cannot normalise y themselves.
// With QUANTIZE it writes the standardised row in fp8, by a scale of the row's own. That makes its largest value
// exact, which matters because a few tokens of real models are nearly all one outlier.
#ifndef QUANTIZE
#define QUANTIZE 0
#endif
#include "encode/row.cuh"

extern "C" __global__ void __launch_bounds__(256)
    encode_norm(const Batch* batch, const T* y, const float* norm, T* x, char* narrow, float* scales, float eps) {
  const int token = own_token(), tokens = batch->tokens;
  wait_for_earlier_kernel();
  allow_next_kernel();
  if (token >= tokens) return;
  Row row;
  row.add(y + token * HIDDEN);
  row.standardize(eps);
#if QUANTIZE
  const float scale = fmaxf(row.reduce(Larger(), [](float x) { return fabsf(x); }), 1e-6f) / 448;
  const float inverse = 1 / scale;
  Row::each([&](int slot, int column) {
    const auto scaled = [&](int i) { return row.values[slot + min(i, Row::V - 1)] * inverse; };
    const auto four = [&](int i) { return __nv_fp8x4_e4m3(float4{scaled(i), scaled(i + 1), scaled(i + 2), scaled(i + 3)}).__x; };
    void* to = narrow + token * HIDDEN + column;
    if (Row::V == 8) *(uint2*)to = {four(0), four(4)};
    if (Row::V == 4) *(unsigned*)to = four(0);
    if (Row::V == 1) *(unsigned char*)to = four(0);
  });
  if (threadIdx.x % 32 == 0) scales[token] = scale;
#endif
  if (x) row.rescale(norm), row.store(x + token * HIDDEN);
}
