#include "common/select.cuh"
#include "rows/real.cuh"

#ifndef LARGEST
#define LARGEST true
#endif

template <class U> constexpr bool FITS_FLOAT = sizeof(U) < 4;
template <> constexpr bool FITS_FLOAT<float> = true;

template <int BYTES> struct KeyOf { using Type = unsigned; };
template <> struct KeyOf<8> { using Type = unsigned long long; };
using Key = KeyOf<sizeof(T)>::Type;
using Entry = Ranked<Key, unsigned>;  // a tie goes to the lower position

// The best value has the smallest key.
template <class U>
__device__ Key key_for(U value) {
  if constexpr (FITS_FLOAT<U>) {
    return key_of<LARGEST>(float(value));
  } else if constexpr (U(0.5) != 0) {
    const long long bits = value == value ? __double_as_longlong(value + 0.) : ~0ull >> 1;
    const Key rising = bits ^ (bits >> 63 | 1ull << 63);
    return LARGEST ? ~rising : rising;
  } else {
    const Key rising = Key(value) ^ Key(U(-1) < U(1)) << (8 * sizeof(U) - 1);
    return LARGEST ? ~rising : rising;
  }
}
