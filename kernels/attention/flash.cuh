// A warp has STRIPS × 16 queries, and meets their keys 64 at a time. In a product's result, a thread holds two
// neighbouring columns of the rows lane / 4 and lane / 4 + 8. That is also how the next product takes its left factor.
// A query's arithmetic does not depend on WARPS, STRIPS or the other sequences, so neither does its result.
#include "attention/fragments.cuh"

constexpr int OWN = 16 * STRIPS, QUERIES = WARPS * OWN, KEYS = 64, GROUPS = KEYS / 16;
constexpr float LOG2_E = 1.44269504f;
// Short sequences wait on memory, so they need many blocks at once more than they need registers.
[[maybe_unused]] constexpr int RESIDENT = STRIPS > 1 || DIM > 64 || !ALIGNED || !NEWER ? 1 : DIM <= 32 ? 16 / WARPS : 4;

__device__ inline float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

struct Warp {
  float peaks[2 * STRIPS], totals[2 * STRIPS] = {}, sums[STRIPS][2 * DEPTH][4] = {};
  unsigned weights[STRIPS][GROUPS][4];

  __device__ Warp() {
    UNROLLED for (float& peak : peaks) peak = LOWEST;
  }

  // Scores `count` keys. The warp's first query may see those up to `diagonal`. If WHOLE, every query sees all 64.
  template <bool WHOLE>
  __device__ void weigh(const char* queries, const char* keys, int count, int diagonal, float scale) {
    float scores[STRIPS][2 * GROUPS][4] = {};
    UNROLLED for (int step = 0; step < DEPTH; step++) {
      unsigned query[STRIPS][4], key[4];
      UNROLLED for (int s = 0; s < STRIPS; s++) read<QUERY>(query[s], queries, 16 * s, step);
      UNROLLED for (int g = 0; g < GROUPS; g++) {
        if (!WHOLE && 16 * g >= count) break;
        read<KEY>(key, keys, 16 * g, step);
        UNROLLED for (int s = 0; s < STRIPS; s++) multiply(scores[s][2 * g], query[s], key), multiply(scores[s][2 * g + 1], query[s], key + 2);
      }
    }
    soften<WHOLE>(scores, count, diagonal, scale);
  }

  // Turns scores into weights, and rescales the sums to their new peak.
  template <bool WHOLE>
  __device__ void soften(float (&scores)[STRIPS][2 * GROUPS][4], int count, int diagonal, float scale) {
    const int lane = threadIdx.x % 32;
    UNROLLED for (int row = 0; row < 2 * STRIPS; row++) {
      const int s = row / 2, at = row % 2 * 2, seen = (CAUSAL ? min(count, diagonal + 8 * row + lane / 4 + 1) : count) - lane % 4 * 2;
      float peak = peaks[row];
      UNROLLED for (int i = 0; i < 4 * GROUPS; i++) {
        float& score = scores[s][i / 2][at + i % 2];
        score = WHOLE || i / 2 * 8 + i % 2 < seen ? __fmul_rn(score, scale) : LOWEST;
        peak = max(peak, score);
      }
      peak = warp_reduce<4>(peak, Larger());
      const float shift = shift_for(peak), kept = power_of_two(peaks[row] - shift);
      peaks[row] = peak, totals[row] = __fmul_rn(totals[row], kept);
      UNROLLED for (int c = 0; c < 2 * DEPTH; c++) sums[s][c][at] *= kept, sums[s][c][at + 1] *= kept;
      UNROLLED for (int c = 0; c < 2 * GROUPS; c++) {
        const float x = power_of_two(scores[s][c][at] - shift), y = power_of_two(scores[s][c][at + 1] - shift);
        totals[row] += x + y, weights[s][c / 2][c % 2 * 2 + row % 2] = rounded(x, y);
      }
    }
  }

  template <bool WHOLE>
  __device__ void gather(const char* values, int count) {
    UNROLLED for (int g = 0; g < GROUPS; g++) {
      if (!WHOLE && 16 * g >= count) break;
      UNROLLED for (int step = 0; step < DEPTH; step++) {
        unsigned value[4];
        read<VALUE>(value, values, 16 * g, step);
        UNROLLED for (int s = 0; s < STRIPS; s++)
          multiply(sums[s][2 * step], weights[s][g], value), multiply(sums[s][2 * step + 1], weights[s][g], value + 2);
      }
    }
  }

  __device__ void finish(char* to) {
    const int lane = threadIdx.x % 32;
    UNROLLED for (int row = 0; row < 2 * STRIPS; row++) {
      const float share = 1 / warp_reduce<4>(totals[row], Add());
      UNROLLED for (int c = 0; c < 2 * DEPTH; c++) {
        const float* pair = &sums[row / 2][c][row % 2 * 2];
        *(unsigned*)(to + (8 * row + lane / 4) * PITCH + 16 * c + lane % 4 * 4) = rounded(pair[0] * share, pair[1] * share);
      }
    }
  }
};

__device__ inline void attend(ARGUMENTS) {
  extern __shared__ __align__(16) char shared[];
  allow_next_kernel();
  wait_for_earlier_kernel();
  const Rows rows = tile_at<QUERIES>(starts, tokens, sequences, blockIdx.x / heads);
  if (rows.first >= rows.length) return;
  const int top = threadIdx.x / 32 * OWN, first = rows.first + top, column = blockIdx.x % heads * DIM;
  const int end = CAUSAL ? min(rows.length, rows.first + QUERIES) : rows.length;
  char *queries = shared + top * PITCH, *keys = shared + QUERIES * PITCH, *values = keys + KEYS * PITCH;
  k += rows.begin * k_pitch + column, v += rows.begin * v_pitch + column;
  fetch<QUERIES>(shared, q + (rows.begin + rows.first) * q_pitch + column, q_pitch, rows.length - rows.first);
  fetch<KEYS>(keys, k, k_pitch, end);
  fetch<KEYS>(values, v, v_pitch, end);
  arrived<1>();

  Warp warp;
  for (int done = 0;; done += KEYS) {
    const int count = end - done;
    const bool busy = first < rows.length && (!CAUSAL || done < first + OWN);
    const bool whole = count >= KEYS && (!CAUSAL || done + KEYS <= first + 1);
    if (busy && whole) warp.weigh<true>(queries, keys, count, 0, scale * LOG2_E);
    else if (busy) warp.weigh<false>(queries, keys, count, first - done, scale * LOG2_E);
    arrived<0>();
    if (count > KEYS) fetch<KEYS>(keys, k + (done + KEYS) * k_pitch, k_pitch, count - KEYS);
    if (busy && whole) warp.gather<true>(values, count);
    else if (busy) warp.gather<false>(values, count);
    if (count <= KEYS) break;
    arrived<0>();
    fetch<KEYS>(values, v + (done + KEYS) * v_pitch, v_pitch, count - KEYS);
  }

  // The results pass through the queries' place, so that they leave in whole rows.
  if (first >= rows.length) return;
  warp.finish(queries);
  __syncwarp();
  deliver<OWN>(out + (long long)(rows.begin + first) * heads * DIM + column, (long long)heads * DIM, queries, rows.length - first);
}
