// Launch BLOCK threads for each piece of each row, with shared memory for `room` entries of 8 bytes, or 16 for
// 64-bit types. `most` is at least k, and `room` well above that. Each piece needs k elements, and gives its own
// best k. A second launch picks among those, with the first one's indices as `origins`, which is otherwise null.
#include "rows/pack.cuh"
#include "topk/order.cuh"

#ifndef BLOCK
#define BLOCK 256
#endif
constexpr int THREADS = BLOCK, PACKS = sizeof(T) == 1 ? 2 : 4, TILE = THREADS * PACKS * VEC;

// A thread's share of a tile. Tiles start on a boundary of 16 bytes, so the first may start before the piece.
struct Share {
  Pack<T, VEC> packs[PACKS] = {};
  int start;
  unsigned inside;  // a bit for each item

  __device__ static int position(int start, int item) { return start + item / VEC * THREADS * VEC + item % VEC; }

  __device__ void load(const T* piece, int length, int tile_start) {
    start = tile_start + threadIdx.x * VEC, inside = 0;
    UNROLLED for (int p = 0; p < PACKS; p++) {
      const int at = position(start, p * VEC);
      if (at >= 0 && at + VEC <= length) {
        packs[p].load<false>(piece + at), inside |= ((1u << VEC) - 1) << p * VEC;
      } else if (at < length) {
        T some[VEC];
        UNROLLED for (int i = 0; i < VEC; i++) some[i] = piece[min(max(at + i, 0), length - 1)];
        memcpy(&packs[p], some, sizeof some);
        inside |= ((1u << min(length - at, VEC)) - (1u << max(-at, 0))) << p * VEC;
      }
    }
  }

  __device__ Key best() const {
    Key key = ~Key(0);
    UNROLLED for (int i = 0; i < PACKS * VEC; i++)
      if (inside >> i & 1) key = min(key, key_for(packs[i / VEC].item(i % VEC)));
    return key;
  }

  // A bit for each item that may be within the bound, at one comparison each.
  __device__ unsigned hopeful(Entry bound) const {
    unsigned hits = 0;
    UNROLLED for (int p = 0; p < PACKS; p++) {
      const bool loses_ties = position(start, p * VEC) > (long long)bound.tie && bound.key > 0;
      // The key below that of 0 is that of -0, which a comparison of floats would not tell from it.
      const Key limit = bound.key - loses_ties * (FITS_FLOAT<T> && !LARGEST && bound.key == key_of<false>(0) ? 2 : 1);
      const float score = score_of<LARGEST>(limit);
      UNROLLED for (int i = 0; i < VEC; i++) {
        bool hit;
        if constexpr (FITS_FLOAT<T>) hit = LARGEST ? !(float(packs[p].item(i)) < score) : !(float(packs[p].item(i)) > score);
        else hit = key_for(packs[p].item(i)) <= limit;
        if (hit) hits |= 1u << (p * VEC + i);
      }
    }
    return hits & inside;
  }
};

// Keeps from k to `most` of the entries, the best, and tightens the bound to match.
__device__ void prune(SelectSpace<THREADS>& space, Entry* entries, int count, int k, int most, int& kept, Entry& bound) {
  bound = block_bound<Key, unsigned>(space, count, k, most, [&](int i) { return entries[i].key; }, [&](int i) { return entries[i].tie; });
  if (threadIdx.x == 0) kept = 0;
  // In place: those kept so far never outnumber those read.
  for (int first = threadIdx.x; first - threadIdx.x < count; first += 4 * THREADS) {
    Entry own[4];
    UNROLLED for (int i = 0; i < 4; i++) own[i] = entries[min(first + i * THREADS, count - 1)];
    __syncthreads();
    UNROLLED for (int i = 0; i < 4; i++)
      if (first + i * THREADS < count && !(bound < own[i])) entries[atomicAdd(&kept, 1)] = own[i];
  }
  __syncthreads();
}

// Tiles are visited in steps of the golden ratio. In their own order, each tile of rising values would beat all before it.
__device__ int scattering_step(int tiles) {
  for (int step = max(1, int(0.618f * tiles));; step++) {
    int a = tiles, b = step;
    while (b > 1) {
      const int rest = a % b;
      a = b, b = rest;
    }
    if (b == 1) return step;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, THREADS < 64 ? 16 : 768 / THREADS)
    topk_filtered(const T* __restrict__ x, T* values, long long* indices, long long row_length, long long wanted, long long most,
                  long long room, long long pieces, const long long* origins) {
  extern __shared__ Entry entries[];
  __shared__ SelectSpace<THREADS> space;
  __shared__ int count;
  const int k = wanted, part = blockIdx.x % unsigned(pieces);
  const long long first = part ? part * row_length / pieces : 0;
  const int length = (part + 1 == pieces ? row_length : (part + 1) * row_length / pieces) - first;
  const T* piece = x + blockIdx.x / unsigned(pieces) * row_length + first;
  const int skew = (unsigned long long)piece % 16 / sizeof(T), tiles = (length + skew + TILE - 1) / TILE, step = scattering_step(tiles);

  Share share;
  share.load(piece, length, -skew);
  Entry bound = Entry::worst();
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (k <= THREADS / 2 && length > most) {
    // The k-th of the threads' best values is a first bound, which spares storing most of the first tile.
    const Key own = share.best();
    bound.key = block_bound<Key, unsigned>(space, THREADS, k, k + k / 2 + 4, [&](int) { return own; }, [](int) { return 0u; }).key;
  }
  for (int left = tiles, tile = 0; left > 0; left--) {
    const int start = share.start;
    unsigned hits = share.hopeful(bound);
    tile += tile + step < tiles ? step : step - tiles;
    if (left > 1) share.load(piece, length, tile * TILE - skew);
    while (true) {
      // The few hits are read again from the cache, which leaves the registers to the next tile. The latest go first
      // for the sake of rising values.
      while (hits) {
        const int item = 31 - __clz(hits), at = Share::position(start, item);
        const Entry entry = Entry::of(key_for(piece[at]), at);
        if (!(bound < entry)) {
          const int slot = atomicAdd(&count, 1);
          if (slot >= int(room)) break;
          entries[slot] = entry;
        }
        hits ^= 1u << item;
      }
      if (!__syncthreads_or(hits)) break;
      prune(space, entries, room, k, k + (int(room) - k) / 8, count, bound);
    }
  }
  const int found = count;
  if (found > most) prune(space, entries, found, k, most, count, bound);
  block_sort<THREADS>(entries, count);
  for (int i = threadIdx.x; i < k; i += THREADS) {
    const long long at = piece - x + entries[i].tie;
    values[blockIdx.x * wanted + i] = x[at];
    indices[blockIdx.x * wanted + i] = origins ? origins[at] : at - blockIdx.x / unsigned(pieces) * row_length;
  }
}
