// A warp completes one record, whose codes are there, with its id and its term. gogpu/search/pq/model.go explains the term.
#include "rows/real.cuh"
#include "search/pq_layout.cuh"

// Under the inner product there is no term, and `centroids` is null. Only cosine has `norms`.
extern "C" __global__ void pq_term(unsigned* records, const long long* ids, const float* __restrict__ turned, const int* labels,
                                   const float* __restrict__ centroids, const float* __restrict__ books, const float* norms,
                                   long long count, long long bytes, long long part, long long most_gap_bits) {
  const long long row = (blockIdx.x * (long long)blockDim.x + threadIdx.x) / 32;
  if (row >= count) return;
  unsigned* record = records + row * (CODES + bytes / 4);
  const int components = centroids ? bytes * part : 0;
  float term = 0, gap = 0;
#pragma unroll 4
  for (int i = threadIdx.x % 32; i < components; i += 32) {
    const float whole = turned[row * components + i], coded = books[i * ENTRIES + ((const unsigned char*)(record + CODES))[i / int(part)]];
    term += (coded + 2 * centroids[(long long)labels[row] * components + i]) * coded;
    gap += whole * whole - coded * coded;
  }
  term = warp_reduce<32>(term, Add()) + fminf(warp_reduce<32>(gap, Add()), __uint_as_float(most_gap_bits)) / 2;
  if (threadIdx.x % 32 > 0) return;
  record[ID_LOW] = ids[row], record[ID_HIGH] = ids[row] >> 32;
  record[TERM] = __float_as_uint(norms && norms[row] == 0 ? term + 1 : term);
}
