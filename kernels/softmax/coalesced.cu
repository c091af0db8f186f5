// softmax, rung 2 of 4: a block per row. Neighbouring threads read neighbouring elements, so a warp's 32 loads
// coalesce into a few transactions.
//
// The arguments are those of naive.cu. Launch it with grid=lines and block=256.

#include "rows/tree.cuh"
#include "softmax/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax_coalesced(const T* x, T* out, long long lines, long long length, long long inner) {
  softmax_by_block(x, out, lines, length, inner);
}
