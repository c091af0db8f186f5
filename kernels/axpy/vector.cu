// axpy, rung 3 of 3: 16-byte loads and stores. Memory stays busy only while enough bytes are on their way, and with
// an element for each thread, even a full GPU asks for too few.
//
// out = alpha * x + y, for n elements. As the macros stand, the arrays are aligned to 16 bytes.
// Launch it with threads=ceil(n / 4), in blocks of at least 32.

#include "rows/span.cuh"

extern "C" __global__ void axpy_vector(REAL alpha, const T* x, const T* y, T* out, long long n) {
  const Span span(out, n);
  if (span.has_pack) {
    Pack<T, VEC> xs, ys;
    xs.load<SKEWED>(x + span.pack);
    ys.load<SKEWED>(y + span.pack);
    Pack<T, VEC>::of([&](int i) { return fma(alpha, xs[i], ys[i]); }).store(out + span.pack);
  }
  if (span.has_loose) out[span.loose] = T(fma(alpha, REAL(x[span.loose]), REAL(y[span.loose])));
}
