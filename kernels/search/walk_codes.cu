// Converts rows to 8 bits a value and back, a warp for each. `pitch` is that of the whole rows. See walk/codes.go.

#include "search/walk_row.cuh"

__device__ inline float value_at(const char* row, int i) {
  return STORED == FLOAT32 ? ((const float*)row)[i] : widen<STORED>(((const unsigned short*)row)[i]);
}

// A step is a multiple of 2^least_power, with the low `spare_bits` of its float clear.
extern "C" __global__ void walk_encode(char* coded, const char* whole, long long rows, long long pitch, long long spare_bits,
                                       long long least_power) {
  const long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (row >= rows) return;
  const int lane = threadIdx.x % 32, values = pitch / ITEM_BYTES, bytes = CodedRow::bytes(pitch);
  coded += row * bytes, whole += row * pitch;
  float peak = 0;
  for (int i = lane; i < values; i += 32) peak = fmaxf(peak, fabsf(value_at(whole, i)));
  for (int distance = 16; distance > 0; distance /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, distance));
  const unsigned spare = (1u << spare_bits) - 1;
  const float coarse = scalbn(fmax(1.0, ceil(scalbn(double(peak / 127), -int(least_power)))), int(least_power));
  const float step = __uint_as_float(__float_as_uint(coarse) + spare & ~spare);
  const float most = STORED == FLOAT16 ? floorf(65504 / step) : 127;
  if (lane == 0) *(double*)coded = step;
  for (int i = lane; i < bytes - CodedRow::LEAD; i += 32)
    coded[CodedRow::LEAD + i] = i < values ? int(fminf(fmaxf(rintf(value_at(whole, i) / step), -most), most)) : 0;
}

// Without `chosen`, it decodes the first rows.
extern "C" __global__ void walk_decode(char* whole, const char* coded, const int* chosen, long long rows, long long pitch) {
  const long long row = ((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  if (row >= rows) return;
  const CodedRow from(coded + (chosen ? chosen[row] : row) * CodedRow::bytes(pitch));
  for (int run = threadIdx.x % 32; run < pitch / 16; run += 32) {
    float values[PER_RUN];
    from.widen(from.runs[run], values);
    unsigned words[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float low = values[i * PER_RUN / 4], high = values[(i + 1) * PER_RUN / 4 - 1];
      words[i] = STORED == FLOAT32 ? __float_as_uint(low) : __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
      if (STORED == FLOAT16) asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }" : "=r"(words[i]) : "f"(low), "f"(high));
    }
    ((uint4*)(whole + row * pitch))[run] = {words[0], words[1], words[2], words[3]};
  }
}
