// Puts the ids that a search allows into an empty table, a thread for each. It also fills `list`, if there is one,
// with -1, for the places that index_allow_list will not reach.
#include "search/index_allow.cuh"

#ifndef T
#define T long long
#endif

extern "C" __global__ void index_allow_collect(Entry* table, long long shift, const T* ids, long long count, int* list) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const long long id = i < count ? (long long)ids[i] : -1;
  if (list && i < count) list[i] = -1;
  if (id < 0) return;
  for (Entry place = first_place(id, shift);; place = next_place(place, shift)) {
    const Entry held = atomicCAS(table + place, 0, id + 1ull);
    if (held == 0 || held == id + 1ull) return;
  }
}
