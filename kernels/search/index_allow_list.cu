// Lists the slots whose ids are in the table, in any order, a thread for each slot. *count starts at 0.
#include "search/index_allow.cuh"

extern "C" __global__ void index_allow_list(const Entry* table, long long shift, const long long* ids, long long slots,
                                            int* list, int* count) {
  const long long slot = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (slot < slots && holds(table, shift, ids[slot])) list[atomicAdd(count, 1)] = slot;
}
