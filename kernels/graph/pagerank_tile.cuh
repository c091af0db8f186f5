// A block's share of one ranking: neighbouring vertices and the edges into them, or a piece of a hub's edges.
struct alignas(16) Tile {
  int vertex, vertices, edge, edges;  // vertices is 0 in a piece of a hub
};

// Where the value of a tile's edge lies in shared memory. Even degrees would put neighbouring threads in the same banks.
__device__ inline int slot(int edge) { return edge + edge / 32; }
