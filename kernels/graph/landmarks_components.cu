// Weakly connected components by union-find, a stage for each launch. Each is labelled by its lowest vertex.

enum Stage { START, JOIN, LABEL, LIST };

// A parent is always a lower vertex of the same component, so racing shortcuts are harmless.
__device__ int root_of(volatile int* parents, int vertex) {
  for (int parent = parents[vertex]; parent != vertex;) {
    const int above = parents[parent];
    if (above != parent) parents[vertex] = above;
    vertex = parent, parent = above;
  }
  return vertex;
}

// `listed` gets the number of components with several vertices, and then the label and size of each.
extern "C" __global__ void landmarks_components(const int* __restrict__ tails, const int* __restrict__ heads, int* parents, int* labels,
                                                int* sizes, int2* listed, long long count, long long stage) {
  const long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  const unsigned working = __ballot_sync(0xffffffff, i < count);
  if (i >= count) return;
  if (stage == START) {
    parents[i] = i, sizes[i] = 0;
    if (i == 0) listed[0] = make_int2(0, 0);
  } else if (stage == JOIN) {
    for (int a = tails[i], b = heads[i];;) {
      a = root_of(parents, a), b = root_of(parents, b);
      if (a == b || atomicCAS(parents + max(a, b), max(a, b), min(a, b)) == max(a, b)) break;
    }
  } else if (stage == LABEL) {
    const int label = labels[i] = root_of(parents, i);
    const unsigned alike = __match_any_sync(working, label);
    if (threadIdx.x % 32 == __ffs(alike) - 1) atomicAdd(sizes + label, __popc(alike));
  } else if (sizes[i] > 1) {
    listed[1 + atomicAdd(&listed[0].x, 1)] = make_int2(i, sizes[i]);
  }
}
