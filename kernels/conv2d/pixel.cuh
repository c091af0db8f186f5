#ifndef T
#define T float  // the image's type
#endif
#ifndef WT
#define WT float  // the filter's type
#endif
#ifndef KH
#define KH 3  // the filter's rows
#endif
#ifndef KW
#define KW 3  // and columns
#endif
#ifndef FLIPPED
#define FLIPPED 0  // 1 turns the filter half a circle about its centre, for the gradient
#endif

#include "common/types.cuh"

// The taps above and to the left of the centre.
constexpr int ABOVE = (KH - FLIPPED) / 2, LEFT = (KW - FLIPPED) / 2;
// Where a tap lies among the stored filters.
__device__ inline unsigned stored(unsigned tap) { return FLIPPED ? tap + KH * KW - 1 - 2 * (tap % (KH * KW)) : tap; }

// Sums are float32 for every type. Integers round to nearest and saturate, and NaN becomes 0.
template <class Pixel> __device__ Pixel to_pixel(float v) { return Pixel(v); }
template <> __device__ inline unsigned char to_pixel(float v) { return min(__float2uint_rn(v), 0xffu); }
template <> __device__ inline unsigned short to_pixel(float v) { return min(__float2uint_rn(v), 0xffffu); }

enum Border { ZERO, REPLICATE, REFLECT, CIRCULAR };

// The index in [0, n) that stands for i, or -1 for a zero. A filter may be larger than the image,
// so i can be several periods outside.
__device__ inline long long inside(long long i, long long n, int border) {
  if (i >= 0 && i < n) return i;
  if (border == ZERO) return -1;
  if (border == REPLICATE || n == 1) return i < 0 ? 0 : n - 1;
  const long long period = border == CIRCULAR ? n : 2 * (n - 1);
#pragma unroll 1
  while (i < 0) i += period;
#pragma unroll 1
  while (i >= period) i -= period;
  return i < n ? i : period - i;
}
