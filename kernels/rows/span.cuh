#include "rows/pack.cuh"

// A thread's elements of a flat array. Each thread has a pack that is aligned in `out`. The elements before the
// first pack and after the last go to the first threads, one each.
struct Span {
  long long pack, loose;
  bool has_pack, has_loose;

  __device__ Span(const T* out, long long n) {
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const long long head = min(n, (long long)((0 - (unsigned long long)out / sizeof(T)) % VEC));
    const long long tail = n - (unsigned long long)(n - head) % VEC;
    pack = head + thread * VEC, has_pack = pack < tail;
    loose = thread < head ? thread : tail + thread - head, has_loose = loose < n;
  }
};
