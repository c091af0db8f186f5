// Joins the shards' results, with a thread for each. Every list is sorted, so a result's place is the number of those
// that come before it, which a binary search of each other list finds.

#include "common/select.cuh"

// The lists are [shard][query][k]. Unfilled places have the id -1, and so sort last. They tie, and then the lower shard wins.
extern "C" __global__ void shards_merge(const float* part_scores, const unsigned long long* part_ids, float* scores,
                                        unsigned long long* ids, long long shards, long long places, long long k, long long rising) {
  const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x, own = blockIdx.y;
  if (at >= places) return;
  const auto key_at = [&](long long i) { return rising ? key_of<false>(part_scores[i]) : key_of<true>(part_scores[i]); };
  const long long first = at / k * k, mine = own * places + at;
  const unsigned key = key_at(mine);
  const unsigned long long id = part_ids[mine];
  int place = at - first;
  for (int shard = 0; shard < shards && place < k; shard++) {
    if (shard == own) continue;
    int low = 0, high = k - place;
    while (low < high) {
      const int middle = (low + high) / 2;
      const long long i = shard * places + first + middle;
      const unsigned other = key_at(i);
      const bool before = other != key ? other < key : part_ids[i] != id ? part_ids[i] < id : shard < own;
      if (before) low = middle + 1;
      else high = middle;
    }
    place += low;
  }
  if (place < k) scores[first + place] = part_scores[mine], ids[first + place] = id;
}
