// The encoder's first kernel: a warp adds a token's word and position. Their layer norm is left to the readers of y.
#include "encode/row.cuh"

extern "C" __global__ void __launch_bounds__(256)
    encode_embed(const Batch* batch, const int* ids, const int* places, const T* words, const T* positions, T* y, float2* moments) {
  allow_next_kernel();
  const int token = own_token(), lane = threadIdx.x % 32;
  if (token >= batch->tokens) return;
  Row row;
  row.add(words + (long long)ids[token] * HIDDEN), row.add(positions + (long long)places[token] * HIDDEN);
  row.store(y + token * HIDDEN);
  const float2 whole = {row.sum(), row.squares()};
  if (moments && lane < MOMENTS) moments[token * MOMENTS + lane] = lane == 0 ? whole : float2{};
}
