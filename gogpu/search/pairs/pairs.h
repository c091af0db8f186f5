#include <stdint.h>

enum { PAIRS_LANES = 8, PAIRS_ROWS = 4 };
enum { PAIRS_FLOAT32, PAIRS_FLOAT16, PAIRS_BFLOAT16 };

struct pairs {
  int64_t pitch, dim, type;
  int64_t width;  // of a query: dim, padded with zeros to a multiple of PAIRS_LANES
  int64_t rows, queries, distance;
  int64_t avx2;  // and FMA
};

// Writes the inner product, or the squared distance, of each of the rows in `slots` with each of the `chosen` queries.
// `tile` has room for PAIRS_ROWS queries, and `out` for the rows rounded up to PAIRS_ROWS, times the queries.
void score_pairs(struct pairs p, const uint8_t *matrix, const int32_t *slots, const float *queries, const int32_t *chosen,
                 float *tile, float *out);
