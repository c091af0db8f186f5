// What the two scans share: the order of tiles, and the step from products to summaries.

#include "search/scan_problem.cuh"

#ifndef BM
#define BM 64  // queries in a tile
#define SIDE 8  // a group has SIDE × SIDE rows
#define LISTS 0
#define BY_COSINE 1
#endif
constexpr int GROUP = SIDE * SIDE;

// All the queries of one tile of rows come together, so that they find it in the L2 cache. BLOCKS blocks share each.
template <int BLOCKS> struct Schedule {
  const Problem& p;
  unsigned across = (unsigned(p.count) + BM * BLOCKS - 1) / (BM * BLOCKS);
  unsigned index = blockIdx.x / BLOCKS, count = LISTS ? *p.work_count : across * unsigned(p.tiles);

  __device__ bool more() const { return index < count; }
  __device__ Tile take() {
    const unsigned own = index;
    index += gridDim.x / BLOCKS;
    if (LISTS) return p.work[own];
    const int place = own / across, row = place * TILE_ROWS, query = (own % across * BLOCKS + blockIdx.x % BLOCKS) * BM;
    return {{row, min(int(p.rows) - row, TILE_ROWS)}, {query, min(int(p.count) - query, BM)}, place};
  }
};

// The i-th query of a tile.
__device__ inline Seat seat_of(const Problem& p, const Tile& tile, int i) {
  const int query = tile.queries.first + i;
  if (i >= tile.queries.count) return {0, -1};
  return LISTS ? p.seats[query] : Seat{p.queries[query].weight, query * int(p.tiles)};
}

// Reads what a tile's i-th row needs for its term. Nothing waits for the reads until the term is asked for.
struct RowFacts {
  float norm = __int_as_float(0x7fffffff);
  unsigned allowed = ~0u, bit = 0;

  __device__ RowFacts(const Problem& p, const Tile& tile, int i) {
    if (i >= tile.rows.count) return;
    const unsigned row = tile.rows.first + i;
    norm = p.norms[row], bit = row % 32;
    if (p.allow) allowed = p.allow[row / 32];
  }

  // A row that may not be returned gets NaN, which spreads to its value, and which fmaxf passes over.
  __device__ float term(const Problem& p) const {
    if (!(allowed >> bit & 1)) return __int_as_float(0x7fffffff);
    if (p.metric == L2) return (0.5f * float(p.l2_error) - 0.5f) * norm;
    if (p.metric == COSINE) return norm == 0 ? 0 : rsqrtf(norm);
    const float positive = norm + 1e-33f;  // the norm may have underflowed
    return positive * rsqrtf(positive);
  }
};

// A row's value for a query. Only float16 has subnormals that are large enough to matter under cosine.
__device__ inline float value_of(float product, float weight, float term) {
  if (!BY_COSINE) return fmaf(weight, term, product);
  return (STORED == FLOAT16 ? product + weight : product) * term;
}

// The two largest of some values. The first has its place in its low bits.
__device__ inline Summary two_largest(const float (&values)[SIDE]) {
  Summary top{};
#pragma unroll
  for (int i = 0; i < SIDE; i++) {
    const float marked = __uint_as_float(__float_as_uint(values[i]) & ~(SIDE - 1) | i);
    if (i > 0) top.second = i == 1 ? fminf(top.best, marked) : fmaxf(top.second, fminf(top.best, marked));
    top.best = i == 0 ? marked : fmaxf(top.best, marked);
  }
  return top;
}

// Lay a group's values out in a square. The largest is where the best line meets the best column. The next is in
// another line or another column, so it is the better of their runners-up. That takes two comparisons for each value.
template <class ValueAt> __device__ Summary summarise(ValueAt value_at) {
  float lines[SIDE], columns[SIDE];
#pragma unroll
  for (int i = 0; i < SIDE; i++) lines[i] = columns[i] = ABSENT;
#pragma unroll
  for (int i = 0; i < GROUP; i++) {
    const float value = value_at(i);
    lines[i / SIDE] = fmaxf(lines[i / SIDE], value), columns[i % SIDE] = fmaxf(columns[i % SIDE], value);
  }
  const Summary line = two_largest(lines), column = two_largest(columns);
  const unsigned best = __float_as_uint(line.best), place = best % SIDE * SIDE + __float_as_uint(column.best) % SIDE;
  return GROUP == 1 ? Summary{lines[0], ABSENT} : Summary{__uint_as_float(best & ~PLACE_BITS | place), fmaxf(line.second, column.second)};
}

// Writes the summaries of one query and one lane's 64 rows.
template <class ValueAt> __device__ void write_summaries(const Problem& p, const Tile& tile, Seat seat, int lane, ValueAt value_at) {
  if (seat.first_tile < 0) return;
  Summary* out = p.summaries + (long long)(seat.first_tile + tile.place) * (TILE_ROWS / GROUP) + lane;
#pragma unroll
  for (int group = 0; group < 64 / GROUP; group++) out[4 * group] = summarise([&](int i) { return value_at(group * GROUP + i); });
}
