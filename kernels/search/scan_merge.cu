// A block for each chosen query joins the results that scan_finish found in several parts of its rows.

#include "search/scan_problem.cuh"
#include "common/select.cuh"

constexpr int THREADS = 512;

// It needs shared memory for k entries of 16 bytes. Unfilled places have the worst score, and so sort last.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    scan_merge(const __grid_constant__ Problem p, int k, int count, const int* chosen, const float* part_scores,
               const long long* part_ids, float* scores, long long* ids) {
  extern __shared__ Ranked<unsigned, unsigned long long> best[];
  __shared__ SelectSpace<THREADS> space;
  wait_for_earlier_kernel();
  const long long in = (long long)blockIdx.x * count, out = (long long)chosen[blockIdx.x] * k;
  const auto oriented = [&](float value) { return p.metric == L2 ? 0 - value : value; };
  block_top(space, count, k, k, [&](int i) { return key_of<true>(oriented(part_scores[in + i])); },
            [&](int i) { return (unsigned long long)part_ids[in + i]; }, best);
  for (int i = threadIdx.x; i < k; i += THREADS) scores[out + i] = oriented(score_of<true>(best[i].key)), ids[out + i] = best[i].tie;
}
