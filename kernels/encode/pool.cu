// The encoder's last kernel: a block applies the last layer norm to a text's tokens, and pools them in float32.
#include "encode/row.cuh"

enum Pooling { MEAN, FIRST, MAX, MEAN_ROOT, LAST };  // as in gogpu/encode/model
constexpr int WARPS = 8;

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    encode_pool(const Batch* batch, const int* starts, const T* y, const float* norm, float eps, Pooling pooling, int normalize) {
  __shared__ float between[WARPS / 2][Row::SLOTS][32];
  const int text = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (text >= batch->texts) return;
  int end = starts[text + 1], begin = min(starts[text] + batch->skip, end - 1);
  if (pooling == FIRST) end = begin + 1;
  if (pooling == LAST) begin = end - 1;
  float* out = batch->out + (long long)text * HIDDEN;
  // Unlike fmaxf, it keeps a NaN, by which the host learns of an overflow.
  const auto combine = [&](float a, float b) { return pooling != MAX ? a + b : a > b || a != a ? a : b; };
  const auto standardized = [&](int token) {
    Row row;
    row.add(y + token * HIDDEN), row.standardize(eps);
    return row;
  };

  Row pooled;
  Row::each([&](int slot, int) {
    UNROLLED for (int i = 0; i < Row::V; i++) pooled.values[slot + i] = pooling == MAX ? __int_as_float(0xff800000) : 0;
  });
  wait_for_earlier_kernel();
  if (pooling == MAX) {
    for (int token = begin + warp; token < end; token += WARPS) {
      Row row = standardized(token);
      row.rescale(norm);
      UNROLLED for (int i = 0; i < Row::SLOTS; i++) pooled.values[i] = combine(pooled.values[i], row.values[i]);
    }
  } else {
    // A sum can take the norm's weights and biases at its end. Two tokens at a time hide each other's latency.
    for (int token = begin + warp; token < end; token += 2 * WARPS) {
      const Row one = standardized(token), other = standardized(min(token + WARPS, end - 1));
      const float counts = token + WARPS < end;
      UNROLLED for (int i = 0; i < Row::SLOTS; i++) pooled.values[i] += fmaf(other.values[i], counts, one.values[i]);
    }
  }
  for (int half = WARPS / 2; half > 0; half /= 2) {
    if (warp >= half && warp < 2 * half)
      UNROLLED for (int i = 0; i < Row::SLOTS; i++) between[warp - half][i][lane] = pooled.values[i];
    __syncthreads();
    if (warp < half)
      UNROLLED for (int i = 0; i < Row::SLOTS; i++) pooled.values[i] = combine(pooled.values[i], between[warp][i][lane]);
    __syncthreads();
  }
  if (warp > 0) return;

  const float count = end - begin;
  if (pooling != MAX) {
    UNROLLED for (int i = 0; i < Row::SLOTS; i++) pooled.values[i] *= 1 / count;
    pooled.rescale(norm);
  }
  float scale = pooling == MEAN_ROOT ? sqrtf(count) : 1;
  if (normalize) scale /= fmaxf(scale * sqrtf(pooled.squares()), 1e-12f);
  Row::each([&](int slot, int column) {  // out may be aligned only to its elements
    UNROLLED for (int i = 0; i < Row::V; i++) out[column + i] = pooled.values[slot + i] * scale;
  });
}
