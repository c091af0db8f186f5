// attention, rung 4 of 5: cp.async fetches each tile while the tensor cores work on the one before, by an instruction
// twice as deep. Before Ampere, it is the same as the mma rung.
//
// Launch it on float16 with block=128, shared_mem=27648 and grid=(sequences + (tokens - 1) / 64) * heads.
#define PIPELINED 1
#include "attention/flash.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) attention_pipelined(ARGUMENTS) {
  attend(q, k, v, out, starts, tokens, sequences, heads, q_pitch, k_pitch, v_pitch, scale);
}
