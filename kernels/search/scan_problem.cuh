// A search takes three steps:
//
//   scan_prepare   checks the queries, and rounds a copy of each to the rows' type
//   scan_wgmma     multiplies tiles of rows and queries. Of each group of rows it keeps only a Summary: bounds on its
//   or scan_tiled  two best scores, and which row has the first
//   scan_finish    scores directly the rows whose bounds can reach the top, and sorts them
//
// To search lists, those steps first find the best centroids. scan_lists then gathers the queries of each list.

#include "common/overlap.cuh"

enum Type { FLOAT32, FLOAT16, BFLOAT16, FLOAT64 };
enum Metric { COSINE, INNER_PRODUCT, L2 };
#ifndef STORED
#define STORED 1  // a Type
#endif
[[maybe_unused]] constexpr int ITEM_BYTES = STORED == FLOAT32 ? 4 : 2, PER_RUN = 16 / ITEM_BYTES, TILE_ROWS = 256;

// A scan's value for a row is its product with the rounded query, joined to a term of the row's by `weight`. The
// row's merit, which is its score or under L2 minus that, is then at most value * scale + shift.
struct alignas(16) Query {
  float weight, scale, shift;
  enum { ORDINARY, ALL_TIED, REFUSED } kind;
};

// What the GPU tells the host about a query.
enum Verdict : char { SEARCHED, NOT_FINITE, TOO_LONG, CROWDED };

// The low bits of `best` say which of the group's rows has it.
struct alignas(8) Summary {
  float best, second;
};
[[maybe_unused]] constexpr unsigned PLACE_BITS = 63;
[[maybe_unused]] constexpr float ABSENT = -3e38f;

struct alignas(8) Span {
  int first, count;
};

// The rows and queries that a block multiplies. `place` counts the tiles before it, among all rows or in its list.
struct Tile {
  Span rows, queries;
  int place;
};

// Where a query's summaries for one list begin, counted in tiles.
struct alignas(8) Seat {
  float weight;
  int first_tile;
};

static_assert(sizeof(Query) == 16 && sizeof(Summary) == 8 && sizeof(Span) == 8 && sizeof(Tile) == 24 && sizeof(Seat) == 8,
              "the host lays these out");

struct Problem {
  const char* values;
  const float* norms;
  const long long* ids;
  const unsigned* allow;
  long long rows, dim, pitch, metric;
  double sum_error, l2_error;  // relative to the product of the lengths: of adding up, and of that and rounding together

  long long count;  // of queries
  float* exact;     // padded as the rows are, in exact_order, and under cosine of length 1
  char* rounded;
  Query* queries;
  Verdict* verdicts;  // in host memory

  Summary* summaries;
  long long group, tiles;  // rows in a group, and room in tiles for each query

  // These are set when lists are searched.
  Span* tile_rows;  // `tiles` for each query
  int* tiles_used;  // by each query
  char* gathered;   // rounded queries, list by list
  Seat* seats;      // for each of those
  Tile* work;
  int* work_count;

  __device__ bool allows(int row) const { return !allow || allow[row / 32] >> row % 32 & 1; }
};

// Four lanes share a tile's rows as they do in the tensor cores, two at a time. This is a lane's i-th.
__device__ inline int row_in_tile(int lane, int i) { return i / 2 * 8 + lane * 2 + i % 2; }

// A lane reads 16 bytes of a row at a time. For 16-bit rows it needs 32 of the query, which are kept in two halves of
// the array so that neighbouring lanes read neighbouring bytes.
__device__ inline int exact_order(int i, int runs) { return (i % PER_RUN / 4 * runs + i / PER_RUN) * 4 + i % 4; }

template <int TYPE> __device__ float widen(unsigned short bits) {
  float value = __uint_as_float(unsigned(bits) << 16);
  if (TYPE == FLOAT16) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// The values in 16 bytes of a row.
__device__ inline void unpack(uint4 run, float (&values)[PER_RUN]) {
  const unsigned words[] = {run.x, run.y, run.z, run.w};
#pragma unroll
  for (int i = 0; i < PER_RUN; i++)
    values[i] = STORED == FLOAT32 ? __uint_as_float(words[i % 4]) : widen<STORED>(words[i / 2] >> i % 2 * 16);
}
