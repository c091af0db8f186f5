// Writes the seeds' chances among zeros. No two have the same place.
struct Seed {
  long long place;
  double chance;
};

extern "C" __global__ void pagerank_seeds(const Seed* seeds, float* teleport, long long count) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) teleport[seeds[i].place] = seeds[i].chance;
}
