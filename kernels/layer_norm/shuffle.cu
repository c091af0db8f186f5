// layer_norm, rung 3 of 4: a block per row, as before, but each warp reduces by shuffles, in registers. That saves most
// of the barriers and of the trips to shared memory.
//
// The arguments are those of naive.cu. Launch it with grid=rows and block=256.

#include "rows/shuffle.cuh"
#include "layer_norm/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    layer_norm_shuffle(const T* x, const WT* weight, const BT* bias, T* out, REAL eps, long long rows, long long width) {
  layer_norm_by_block(x, weight, bias, out, eps, rows, width);
}
