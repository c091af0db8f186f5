// A block's three passes over each of its rows. The second and third mostly hit the cache.
__device__ void softmax_by_block(const T* x, T* out, long long lines, long long length, long long inner) {
  for (long long line = blockIdx.x; line < lines; line += gridDim.x) {
    const long long start = line_start(line, length, inner), end = start + length * inner;
    const long long first = start + threadIdx.x * inner, step = THREADS * inner;

    REAL top = x[start], total = 0;
    for (long long i = first; i < end; i += step) top = max(top, REAL(x[i]));
    top = block_reduce(top, Larger());
    for (long long i = first; i < end; i += step) total += exp(REAL(x[i]) - top);
    const REAL scale = 1 / block_reduce(total, Add());
    for (long long i = first; i < end; i += step) out[i] = T(exp(REAL(x[i]) - top) * scale);
  }
}
