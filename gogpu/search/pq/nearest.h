#include <stdint.h>

// Finds the nearest of a book's 256 entries for `count` rows of `part` floats, which are `stride` floats apart.
// The book has the entries of one component after another. The codes are `pitch` bytes apart.
void nearest_entries(const float *book, int64_t part, const float *rows, int64_t stride, int64_t count, uint8_t *codes, int64_t pitch);
