#include <stdint.h>

// A product is made of tiles of this shape. Every loop may touch whole tiles, so arrays have room for them.
enum { TILE_ROWS = 6, TILE_COLUMNS = 16 };

// In floats. Column j of b's row k is at j / TILE_COLUMNS * b_panel + k * b_pitch + j % TILE_COLUMNS.
struct product {
  int64_t rows, columns, depth;
  int64_t a_pitch, b_pitch, b_panel, out_pitch;
};

// `avx2` says that the processor has AVX2 and FMA.
void encode_multiply(int avx2, struct product p, const float *a, const float *b, const float *bias, float *out);
void encode_gelu(int avx2, float *x, int64_t count);
// Each row becomes the softmax of scale times its first `columns` values.
void encode_softmax(int avx2, float *x, int64_t rows, int64_t columns, int64_t pitch, float scale);
