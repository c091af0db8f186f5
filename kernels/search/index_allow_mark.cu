// Sets the bit of each slot whose id is in the table, a thread for each slot. Unused slots have the id -1.
#include "search/index_allow.cuh"

extern "C" __global__ void index_allow_mark(const Entry* table, long long shift, const long long* ids, long long slots,
                                            unsigned* bitmap) {
  const long long slot = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const long long id = slot < slots ? ids[slot] : -1;
  Entry held = 0;
  if (id >= 0)
    for (Entry place = first_place(id, shift); (held = table[place]) != 0 && held != id + 1ull;)
      place = next_place(place, shift);
  const unsigned bits = __ballot_sync(~0u, held != 0);
  if (slot % 32 == 0 && slot < slots) bitmap[slot / 32] = bits;
}
