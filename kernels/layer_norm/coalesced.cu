// layer_norm, rung 2 of 4: a block per row. Neighbouring threads read neighbouring elements, so a warp's 32 loads
// coalesce into a few transactions.
//
// The arguments are those of naive.cu. Launch it with grid=rows and block=256.

#include "rows/tree.cuh"
#include "layer_norm/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    layer_norm_coalesced(const T* x, const WT* weight, const BT* bias, T* out, REAL eps, long long rows, long long width) {
  layer_norm_by_block(x, weight, bias, out, eps, rows, width);
}
