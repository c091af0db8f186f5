// attention, rung 2 of 5: a block has 32 queries of one head, and takes their keys 32 at a time through shared memory.
// A lane scores one key, and then sums some of the columns, for each of its warp's eight queries.
//
// Launch it with block=128 and grid=(sequences + (tokens - 1) / 32) * heads.
#include "attention/problem.cuh"

constexpr int EACH = 8, QUERIES = 32, KEYS = 32, THREADS = QUERIES / EACH * 32, COLUMNS = (DIM + 31) / 32;
// An odd number of float4s puts the rows of eight lanes in different banks.
constexpr int QUADS = (DIM + 3) / 4, PITCH = 4 * (QUADS | 1);

// Rows past the sequence's end become zeros.
__device__ inline void fill(float (&to)[32][PITCH], const T* from, long long pitch, int count) {
  for (int i = threadIdx.x; i < 32 * 4 * QUADS; i += THREADS) {
    const int row = i / (4 * QUADS), column = i % (4 * QUADS);
    to[row][column] = row < count && column < DIM ? (float)from[row * pitch + column] : 0;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) attention_tiled(ARGUMENTS) {
  __shared__ __align__(16) float queries[QUERIES][PITCH], tile[KEYS][PITCH], weights[KEYS][QUERIES + 4];
  wait_for_earlier_kernel();
  const Rows rows = tile_at<QUERIES>(starts, tokens, sequences, blockIdx.x / heads);
  if (rows.first >= rows.length) return;
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * EACH, column = blockIdx.x % heads * DIM;
  const int end = CAUSAL ? min(rows.length, rows.first + QUERIES) : rows.length;
  fill(queries, q + (rows.begin + rows.first) * q_pitch + column, q_pitch, rows.length - rows.first);

  float peaks[EACH], totals[EACH] = {}, sums[EACH][COLUMNS] = {};
  UNROLLED for (int r = 0; r < EACH; r++) peaks[r] = LOWEST;
  for (int done = 0; done < end; done += KEYS) {
    fill(tile, k + (rows.begin + done) * k_pitch + column, k_pitch, end - done);
    __syncthreads();
    float scores[EACH] = {};
#pragma unroll 2
    for (int i = 0; i < QUADS; i++) {
      const float4 key = ((const float4*)tile[lane])[i];
      UNROLLED for (int r = 0; r < EACH; r++) {
        const float4 query = ((const float4*)queries[top + r])[i];
        scores[r] += query.x * key.x + query.y * key.y + query.z * key.z + query.w * key.w;
      }
    }
    UNROLLED for (int r = 0; r < EACH; r++) {
      const bool seen = done + lane < end && (!CAUSAL || done + lane <= rows.first + top + r);
      const float score = seen ? scores[r] * scale : LOWEST, peak = max(peaks[r], warp_reduce<32>(score, Larger()));
      const float kept = expf(peaks[r] - shift_for(peak)), weight = expf(score - shift_for(peak));
      peaks[r] = peak, totals[r] = totals[r] * kept + weight, weights[lane][top + r] = weight;
      UNROLLED for (int c = 0; c < COLUMNS; c++) sums[r][c] *= kept;
    }
    __syncthreads();
    fill(tile, v + (rows.begin + done) * v_pitch + column, v_pitch, end - done);
    __syncthreads();
#pragma unroll 4
    for (int key = 0; key < KEYS; key++) {
      UNROLLED for (int c = 0; c < COLUMNS; c++) {
        const float value = tile[key][min(32 * c + lane, DIM - 1)];
        UNROLLED for (int r = 0; r < EACH; r++) sums[r][c] += weights[key][top + r] * value;
      }
    }
    __syncthreads();
  }

  UNROLLED for (int r = 0; r < EACH; r++) {
    const float total = warp_reduce<32>(totals[r], Add());
    T* to = out + (long long)(rows.begin + rows.first + top + r) * heads * DIM + column;
    UNROLLED for (int c = 0; c < COLUMNS; c++)
      if (rows.first + top + r < rows.length && 32 * c + lane < DIM) to[32 * c + lane] = sums[r][c] / total;
  }
}
