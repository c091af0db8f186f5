// A block's share of one ranking: neighbouring vertices and the edges into them, or a piece of a hub's edges.
struct alignas(16) Tile {
  int vertex, vertices, edge, edges;  // vertices is 0 in a piece of a hub

  // Edges that shared memory cannot hold at once are taken in two halves, those with the lower sources first.
  __device__ int low_edges(int capacity) const { return vertices && edges > capacity ? edges / 2 : edges; }
};

// The edges in the order in which they are read.
struct Tiles {
  const Tile* tiles;
  const int* offsets;        // of the reversed graph
  unsigned* sources;         // with FIRST_EDGE
  unsigned short* slots;     // where each edge's value belongs in shared memory: in its half, each vertex's lie together
  unsigned short* low_ends;  // the end of each vertex's slots in the low half
  long long capacity;        // in slots
  long long piece;           // the edges in a full piece of a hub

  __device__ int low_first(const Tile& tile, int v) const { return v == tile.vertex ? 0 : low_ends[v - 1]; }
};

// Set in the source of a vertex's first edge in a half, and then as the sign of that edge's value.
constexpr unsigned FIRST_EDGE = 1u << 31;
