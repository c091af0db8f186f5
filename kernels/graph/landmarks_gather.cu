// Picks the same `count` places from each row of words.

extern "C" __global__ void landmarks_gather(const int* __restrict__ words, const int* __restrict__ places, int* picked,
                                            long long pitch, long long count, long long total) {
  const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < total) picked[i] = words[i / count * pitch + places[i % count]];
}
