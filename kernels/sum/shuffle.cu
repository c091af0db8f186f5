// sum, rung 3 of 4: a block per piece, as before, but each warp reduces by shuffles, in registers. That saves most
// of the barriers and of the trips to shared memory.
//
// The arguments are those of naive.cu. Launch it with grid=results and block=256.

#include "rows/shuffle.cuh"
#include "sum/block.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    sum_shuffle(const T* x, OUT* out, long long results, long long length, long long inner, long long piece) {
  sum_by_block(x, out, results, length, inner, piece);
}
