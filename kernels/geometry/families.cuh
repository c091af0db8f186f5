// The rows, grouped by parent. Roots, and rows whose parent is out of range, are the children of an extra row at the end.
struct Families {
  int* totals;  // rows placed so far, and pieces listed so far
  int* sizes;   // each row's number of children
  int* starts;  // where they begin in `order`
  int* ranks;   // each row's place among its siblings
  int* order;
  int2* pieces;  // (parent, rank) of every PIECE-th child but the first
};

// The most children that one team sums.
constexpr int PIECE = 64;
