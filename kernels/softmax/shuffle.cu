// softmax, rung 3 of 4: a block per row, as before, but each warp reduces by shuffles, in registers. That saves most
// of the barriers and of the trips to shared memory.
//
// The arguments are those of naive.cu. Launch it with grid=lines and block=256.

#include "rows/shuffle.cuh"
#include "softmax/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    softmax_shuffle(const T* x, T* out, long long lines, long long length, long long inner) {
  softmax_by_block(x, out, lines, length, inner);
}
