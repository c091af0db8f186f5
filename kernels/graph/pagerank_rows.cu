// Scales `count` personalisations to sum to 1, and lays them side by side, with zeros up to a width of 2^shift.
extern "C" __global__ void pagerank_rows(const float* rows, const double* totals, float* teleport, long long vertices,
                                         long long count, long long shift) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x, v = i >> shift, row = i - (v << shift);
  if (v < vertices) teleport[i] = row < count ? rows[row * vertices + v] / totals[row] : 0;
}
