// Selection and sorting by one block, of entries that are ordered by a key and then by a tie-break. Both are unsigned
// integers of 32 or 64 bits, and smaller is better. All THREADS threads, a power of two from 32, must make each call.
#include "common/prefix.cuh"

// A key in the order of the scores. NaN counts as the largest score, and -0 equals 0.
template <bool DESCENDING>
__device__ inline unsigned key_of(float score) {
  const unsigned bits = score == score ? __float_as_uint(score + 0.f) : 0x7fffffffu;
  const unsigned rising = bits ^ (int(bits) >> 31 | 0x80000000u);
  return DESCENDING ? ~rising : rising;
}

template <bool DESCENDING>
__device__ inline float score_of(unsigned key) {
  const unsigned rising = DESCENDING ? ~key : key;
  return __uint_as_float(rising ^ (int(~rising) >> 31 | 0x80000000u));
}

template <class Key, class Tie>
struct alignas(sizeof(Key) + sizeof(Tie) > 8 ? 16 : 8) Ranked {
  Tie tie;
  Key key;

  __device__ static Ranked of(Key key, Tie tie) { return {tie, key}; }
  __device__ static Ranked worst() { return of(~Key(0), ~Tie(0)); }
  __device__ bool operator<(const Ranked& other) const {
    if constexpr (sizeof(Ranked) == 8) return ((unsigned long long)key << 32 | tie) < ((unsigned long long)other.key << 32 | other.tie);
    else return key < other.key || (key == other.key && tie < other.tie);
  }
};

template <class Word>
__device__ inline Word warp_min(Word word) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Word) == 4) word = __reduce_min_sync(~0u, word);
  else
#endif
    for (int distance = 16; distance > 0; distance /= 2) word = min(word, __shfl_xor_sync(~0u, word, distance));
  return word;
}

// Shared memory for a selection. It needs no initial value, and may be used again at once.
template <int THREADS>
struct SelectSpace {
  static constexpr int WARPS = THREADS / 32, BINS = 4 * THREADS;
  alignas(16) int bins[BINS];
  unsigned long long lows[WARPS], highs[WARPS];
  int bin, before, inside, taken;
};

// The smallest and largest of the words that visit(use) passes to use, over the whole block.
template <class Word, int THREADS, class Visit>
__device__ void block_range(SelectSpace<THREADS>& space, Visit visit, Word& low, Word& high) {
  low = ~Word(0), high = 0;
  visit([&](Word word) { low = min(low, word), high = max(high, word); });
  low = warp_min(low), high = ~warp_min(Word(~high));
  if (threadIdx.x % 32 == 0) space.lows[threadIdx.x / 32] = low, space.highs[threadIdx.x / 32] = high;
  __syncthreads();
  low = warp_min(Word(space.lows[threadIdx.x % space.WARPS]));
  high = ~warp_min(Word(~space.highs[threadIdx.x % space.WARPS]));
  __syncthreads();
}

// Radix selection. Each pass counts the words by their leading digit, and keeps the one digit that holds the k-th.
// Digits divide the range that the words really span, so close scores need no more passes than distant ones.
// `before` entries are better than every word, and `through` are no worse than the word returned. It stops as soon as
// `through` is at most `most`, or the k-th word is known.
template <class Word, int THREADS, class Visit>
__device__ Word narrow(SelectSpace<THREADS>& space, Visit visit, int k, int most, int& before, int& through) {
  Word low, high;
  block_range(space, visit, low, high);
  while (through > most && low < high) {
    const int shift = max(0, 64 - __clzll(high - low) - (31 - __clz(space.BINS)));
    int4& own = ((int4*)space.bins)[threadIdx.x];
    own = {};
    __syncthreads();
    visit([&](Word word) {
      if (word - low <= high - low) atomicAdd(&space.bins[(word - low) >> shift], 1);
    });
    __syncthreads();
    const int counts[] = {own.x, own.y, own.z, own.w}, total = counts[0] + counts[1] + counts[2] + counts[3];
    int passed = before + sum_before(total);
#pragma unroll
    for (int i = 0; i < 4; passed += counts[i++])
      if (passed < k && k <= passed + counts[i]) space.bin = 4 * threadIdx.x + i, space.before = passed, space.inside = counts[i];
    __syncthreads();
    before = space.before, through = before + space.inside;
    low += Word(space.bin) << shift;
    high = low + min(high - low, (Word(1) << shift) - 1);
  }
  return high;
}

// Finds a bound on the best k of `count` entries: at least k are no worse, and at most `most` are better. The more that
// `most` exceeds k, the fewer the passes. It needs 1 <= k <= most. key_at(i) is called once a pass for each entry, and
// tie_at(i) only among keys that equal the k-th.
template <class Key, class Tie, int THREADS, class KeyAt, class TieAt>
__device__ Ranked<Key, Tie> block_bound(SelectSpace<THREADS>& space, int count, int k, int most, KeyAt key_at, TieAt tie_at) {
  auto bound = Ranked<Key, Tie>::worst();
  int before = 0, through = count;
  if (through <= most) return bound;
  bound.key = narrow<Key>(space, [&](auto use) {
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += THREADS) use(key_at(i));
  }, k, most, before, through);
  if (through <= most) return bound;
  bound.tie = narrow<Tie>(space, [&](auto use) {
    for (int i = threadIdx.x; i < count; i += THREADS)
      if (key_at(i) == bound.key) use(tie_at(i));
  }, k, most, before, through);
  return bound;
}

// Two steps of a bitonic network, on the four entries that they connect.
template <class Entry>
__device__ void order_four(Entry* entries, int count, int first, int gap, int across, bool mirrored, bool unsorted) {
  const int at[] = {first, first + gap, (first ^ across) & ~gap, (first ^ across) | gap};
  Entry own[4];
#pragma unroll
  for (int i = 0; i < 4; i++) own[i] = at[i] < count ? entries[at[i]] : Entry::worst();
  const auto order = [&](int i, int j) {
    const Entry a = own[i], b = own[j];
    if (b < a) own[i] = b, own[j] = a;
  };
  if (unsorted) order(0, 1), order(2, 3);
  if (mirrored) order(0, 3), order(1, 2);
  else order(0, 2), order(1, 3);
  order(0, 1), order(2, 3);
#pragma unroll
  for (int i = 0; i < 4; i++)
    if (at[i] < count) entries[at[i]] = own[i];
}

// A bitonic sort of any number of entries in shared memory, best first. It begins and ends with a barrier.
template <int THREADS, class Entry>
__device__ void block_sort(Entry* entries, int count) {
  constexpr int HELD = sizeof(Entry) == 8 ? 4 : 2;  // by a thread at once; four wide entries would take too many registers
  __syncthreads();
  for (int run = 1; HELD / 2 * run < count || (HELD == 4 && run == 1); run *= 2)  // in units of HELD / 2 entries
    for (int gap = run; gap > 0; gap = HELD == 4 && gap == 2 ? 1 : gap / HELD) {
      // Mirroring each merge's first step makes every comparison point one way, so absent entries never move.
      const int across = gap == run ? HELD * gap - 1 : HELD / 2 * gap;
      for (int group = threadIdx.x;; group += THREADS) {
        const int i = HELD * group - (HELD - 1) * (group & (gap - 1)), j = i ^ across;
        if (i >= count) break;
        if constexpr (HELD == 4) {
          order_four(entries, count, i, gap, across, gap == run, run == 1);
        } else if (j < count) {
          const Entry a = entries[i], b = entries[j];
          if (b < a) entries[i] = b, entries[j] = a;
        }
      }
      // A warp keeps the same entries while this pass and the next reach no further than its 32 groups.
      if (gap > 32 || (gap == 1 && run >= 32)) __syncthreads();
      else __syncwarp();
    }
  __syncthreads();
}

// Leaves the best min(k, count) entries in `best`, in order, and returns their number. `best` is shared memory with
// room for `most` entries, which key_at and tie_at must not read. The power of two at or above k is a good `most`.
template <int THREADS, class Key, class Tie, class KeyAt, class TieAt>
__device__ int block_top(SelectSpace<THREADS>& space, int count, int k, int most, KeyAt key_at, TieAt tie_at, Ranked<Key, Tie>* best) {
  k = min(k, count);
  __syncthreads();
  if (threadIdx.x == 0) space.taken = 0;
  __syncthreads();
  const auto bound = block_bound<Key, Tie>(space, count, k, most, key_at, tie_at);
  for (int i = threadIdx.x; i < count; i += THREADS) {
    const Key key = key_at(i);
    if (key > bound.key) continue;
    const auto entry = bound.of(key, tie_at(i));
    if (entry < bound) best[atomicAdd(&space.taken, 1)] = entry;
  }
  __syncthreads();
  // If fewer than k are better than the bound, the rest equal it.
  for (int i = space.taken + threadIdx.x; i < k; i += THREADS) best[i] = bound;
  block_sort<THREADS>(best, max(k, space.taken));
  return k;
}
