// Copies dense records to their places in pages, or back, a thread for each word.
#include "search/pq_layout.cuh"

extern "C" __global__ void pq_move(unsigned* records, unsigned* const* places, long long count, long long words, long long to_pages) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count * words) return;
  unsigned& paged = places[i / words][i % words * PAGE];
  if (to_pages) paged = records[i];
  else records[i] = paged;
}
