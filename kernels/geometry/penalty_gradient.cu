// The gradient of the penalties, from the slopes that penalty.cu leaves. A team sums one row's pull towards its parent and
// its first PIECE children. A second launch, with `later`, gives each further piece of a large family a team of its own.
#include "geometry/families.cuh"
#include "geometry/lorentz.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    ontology_gradient(Integers parents, Families f, const T* __restrict__ coords, const Slope* __restrict__ slopes, T* gradient,
                      long long rows, long long width, long long later) {
  const Team team;
  if (team.number >= (later ? f.totals[1] : rows)) return;
  const int2 piece = later ? f.pieces[team.number] : make_int2(team.number, 0);
  const long long row = piece.x, parent = later ? -1 : parents[row];
  const int* children = f.order + f.starts[row] + piece.y;
  const int count = min(f.sizes[row] - piece.y, PIECE);
  if (!later && team.lane == 0) gradient[row * width] = 0;

  for (int column = 1 + team.lane; column < width; column += BATCH * LANES) {
    T own[BATCH];
    double sums[BATCH] = {};
    const auto load = [&](T* to, long long from) {
      UNROLLED for (int i = 0; i < BATCH; i++) to[i] = i * LANES < width - column ? coords[from * width + column + i * LANES] : 0;
    };
    const auto pull = [&](long long other, double scale, double ratio) {
      T theirs[BATCH];
      load(theirs, other);
      UNROLLED for (int i = 0; i < BATCH; i++) sums[i] += scale * fma(ratio, (double)own[i], -(double)theirs[i]);
    };
    load(own, row);
    if (parent >= 0 && parent < rows) pull(parent, slopes[row].scale, slopes[row].ratio);
    _Pragma("unroll 2") for (int c = 0; c < count; c++) pull(children[c], slopes[children[c]].scale, slopes[children[c]].inverse);
    UNROLLED for (int i = 0; i < BATCH; i++) {
      if (i * LANES >= width - column) break;
      T* to = gradient + row * width + column + i * LANES;
      if (later) atomicAdd(to, T(sums[i]));
      else *to = sums[i];
    }
  }
}
