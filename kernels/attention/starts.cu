// Adds the lengths of attention's sequences up, in one block. The host never sees lengths that are on the GPU, so it
// cannot refuse wrong ones. Then every sequence becomes empty, and the result all NaN.
#include "common/overlap.cuh"
#include "common/prefix.cuh"
#include "common/word.cuh"

extern "C" __global__ void attention_starts(const WORD* lengths, int* starts, int sequences, int tokens, short* out, long long halves) {
  __shared__ unsigned long long sum;
  allow_next_kernel();
  if (threadIdx.x == 0) sum = starts[0] = 0;
  __syncthreads();
  unsigned long long own = 0;
  for (int s = threadIdx.x; s < sequences; s += blockDim.x) own += min((unsigned long long)lengths[s], tokens + 1ull);
  atomicAdd(&sum, own);
  __syncthreads();
  const bool right = sum == tokens;
  for (int done = 0, before = 0, more; done < sequences; done += blockDim.x, before += more) {
    const int s = done + threadIdx.x, length = right && s < sequences ? lengths[s] : 0;
    const int end = before + sum_before(length, more) + length;
    if (s < sequences) starts[s + 1] = end;
  }
  if (!right)
    for (long long i = threadIdx.x; i < halves; i += blockDim.x) out[i] = -1;
}
