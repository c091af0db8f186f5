// The attention ladder, softmax(scale * q kᵀ) v within each of several packed sequences. No rung stores the scores.
//   naive      a thread for each query and head, which scores its keys twice: for their peak, and for the sum
//   tiled      a block shares tiles of keys and values, and rescales its sums as the peak rises, so one pass does
//   mma        both products on tensor cores, with the weights staying in registers between them
//   pipelined  cp.async fetches the values during the first product, and the next keys during the second
//   wgmma      four warps multiply 64 queries by a tile at once, straight from shared memory
//
// Launch tokens * heads threads.
#include "attention/problem.cuh"

extern "C" __global__ void attention_naive(ARGUMENTS) {
  wait_for_earlier_kernel();
  const long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (at >= (long long)tokens * heads) return;
  const int token = at / heads, column = at % heads * DIM;
  const Rows rows = sequence(starts, tokens, sequence_of(starts, sequences, token));
  if (token >= rows.begin + rows.length) return;
  const int end = CAUSAL ? token + 1 : rows.begin + rows.length;
  const auto score = [&](int key) {
    float sum = 0;
    for (int i = 0; i < DIM; i++) sum += (float)q[token * q_pitch + column + i] * (float)k[key * k_pitch + column + i];
    return sum * scale;
  };

  float peak = LOWEST, total = 0, sums[DIM] = {};
  for (int key = rows.begin; key < end; key++) peak = max(peak, score(key));
  for (int key = rows.begin; key < end; key++) {
    const float weight = expf(score(key) - peak);
    total += weight;
    for (int i = 0; i < DIM; i++) sums[i] += weight * (float)v[key * v_pitch + column + i];
  }
  for (int i = 0; i < DIM; i++) out[at * DIM + i] = sums[i] / total;
}
