// attention, rung 3 of 5: both products on tensor cores, by the instructions that Turing has.
//
// Launch it on float16 with block=128, shared_mem=27648 and grid=(sequences + (tokens - 1) / 64) * heads.
#define PIPELINED 0
#include "attention/flash.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) attention_mma(ARGUMENTS) {
  attend(q, k, v, out, starts, tokens, sequences, heads, q_pitch, k_pitch, v_pitch, scale);
}
