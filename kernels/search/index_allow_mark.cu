// Sets the bit of each slot whose id is in the table, a thread for each slot.
#include "search/index_allow.cuh"

extern "C" __global__ void index_allow_mark(const Entry* table, long long shift, const long long* ids, long long slots,
                                            unsigned* bitmap) {
  const long long slot = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned bits = __ballot_sync(~0u, slot < slots && holds(table, shift, ids[slot]));
  if (slot % 32 == 0 && slot < slots) bitmap[slot / 32] = bits;
}
