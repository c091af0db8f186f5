// Copies line from[i] of src to line to[i] of dst. A null list stands for i itself, and line -1 has every bit set.

template <class Word>
__device__ void move_line(char* dst, const char* src, long long from, long long to, int words, int lane, int lanes) {
  Word ones;
  memset(&ones, 0xff, sizeof ones);
#pragma unroll 4
  for (int i = lane; i < words; i += lanes)
    ((Word*)dst)[to * words + i] = from < 0 ? ones : ((const Word*)src)[from * words + i];
}

// A line is `words` words of 2, 4, 8 or 16 bytes. It takes `lanes` threads, a power of two.
extern "C" __global__ void copy_lines(char* dst, const char* src, const int* from, const int* to, long long count,
                                      long long words, long long word, long long lanes) {
  const long long i = ((long long)blockIdx.x * blockDim.x + threadIdx.x) >> (__ffs(lanes) - 1);
  if (i >= count) return;
  const long long a = from ? from[i] : i, b = to ? to[i] : i;
  const int lane = threadIdx.x & (lanes - 1);
  if (word == 16) move_line<int4>(dst, src, a, b, words, lane, lanes);
  if (word == 8) move_line<int2>(dst, src, a, b, words, lane, lanes);
  if (word == 4) move_line<int>(dst, src, a, b, words, lane, lanes);
  if (word == 2) move_line<short>(dst, src, a, b, words, lane, lanes);
}
