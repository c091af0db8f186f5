// Lengths are sorted into bins by their leading bits, four bins to a power of two.
constexpr int BINS = 1024;

__device__ inline int bin_of(float length) { return __float_as_uint(length) >> 21; }
