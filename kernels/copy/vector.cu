// copy, rung 3 of 3: 16-byte loads and stores. Memory stays busy only while enough bytes are on their way, and with
// an element for each thread, even a full GPU asks for too few.
//
// As the macros stand, x and out are aligned alike. Launch it with threads=ceil(n / 4), in blocks of at least 32.

#include "common/word.cuh"
#define T WORD
#include "rows/span.cuh"

extern "C" __global__ void copy_vector(const T* x, T* out, long long n) {
  const Span span(out, n);
  if (span.has_pack) {
    Pack<T, VEC> pack;
    pack.load<SKEWED>(x + span.pack);
    pack.store(out + span.pack);
  }
  if (span.has_loose) out[span.loose] = x[span.loose];
}
