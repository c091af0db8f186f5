// Divides the weight of each edge of the reversed graph by the total of its source. A thread for each edge.
extern "C" __global__ void pagerank_chances(const int* sources, const float* weights, const double* totals, float* chances,
                                            long long edges) {
  const long long edge = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (edge < edges) chances[edge] = weights[edge] > 0 ? weights[edge] / totals[sources[edge]] : 0;
}
