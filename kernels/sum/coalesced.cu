// sum, rung 2 of 4: a block per piece. Neighbouring threads read neighbouring elements, so a warp's 32 loads
// coalesce into a few transactions.
//
// The arguments are those of naive.cu. Launch it with grid=results and block=256.

#include "rows/tree.cuh"
#include "sum/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_coalesced(const T* x, OUT* out, long long results, long long length, long long inner, long long piece) {
  sum_by_block(x, out, results, length, inner, piece);
}
