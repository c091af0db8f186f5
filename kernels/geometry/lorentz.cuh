// The distance between x = (x0, u) and y = (y0, v), where x0 = sqrt(1 + u.u) whatever is stored there.
// gogpu/graph/geometry/pair.go derives the formulas, and is their CPU twin.
#include "geometry/checks.cuh"
#include "geometry/team.cuh"

// Columns that a lane loads at once. Rows of 2^n + 1 elements are not aligned, so each load is of one element.
#ifndef BATCH
#define BATCH 8
#endif
#ifndef BLOCKS
#define BLOCKS 5
#endif

// The largest squared length of a point's spatial part. The product of two still fits in a double.
constexpr double FARTHEST = 1e150;

// The plain formula is used if cosh(d) - 1 is at least this share of the terms that cancel in it.
constexpr double PLAIN_SHARE = sizeof(T) == 4 ? 0x1p-20 : 0x1p-3;

// Calls visit(u[i], v[i]) for this lane's spatial columns, and for some zeros.
template <int AT_ONCE, class Visit>
__device__ void for_columns(const Team& team, const T* x, const T* y, int width, Visit visit) {
  _Pragma("unroll 1") for (int column = 1 + team.lane; column < width; column += AT_ONCE * LANES) {
    T u[AT_ONCE], v[AT_ONCE];
    UNROLLED for (int i = 0; i < AT_ONCE; i++) {
      const bool inside = i * LANES < width - column;
      u[i] = inside ? __ldg(x + column + i * LANES) : 0;
      v[i] = inside ? __ldg(y + column + i * LANES) : 0;
    }
    UNROLLED for (int i = 0; i < AT_ONCE; i++) visit((double)u[i], (double)v[i]);
  }
}

struct Sums {
  double uu = 0, vv = 0, uv = 0;
  double excess = 0;  // cosh(d) - 1, or -1 where the plain formula will do
};

// A second pass, through the cache, that splits cosh(d) - 1 into a radial and an angular part, neither of which cancels.
__device__ inline double careful_excess(const Team& team, const T* x, const T* y, int width, const Sums& s) {
  const double longer = fmax(s.uu, s.vv);
  if (longer == 0) return 0;
  const double along = s.uv / longer;
  double gap = 0, across = 0, left = 0;
  for_columns<(BATCH < 4 ? BATCH : 4)>(team, s.uu >= s.vv ? x : y, s.uu >= s.vv ? y : x, width, [&](double u, double v) {
    const double w = fma(-along, u, v);
    gap += (u - v) * (u + v), across += w * w, left += w * u;
  });
  gap = team.sum(gap), across = team.sum(across), left = team.sum(left);
  double square = across - left * (left / longer);
  if (square < across * 0x1p-49) square = 0;  // only rounding is left
  const double u = sqrt(s.uu), v = sqrt(s.vv), radial = gap / (u * sqrt(1 + s.vv) + v * sqrt(1 + s.uu));
  const double angular = s.uv > 0 ? square * (longer / (u * v + s.uv)) : u * v - s.uv;
  return radial * radial / (1 + sqrt(1 + radial * radial)) + angular;
}

__device__ inline Sums sum_pair(const Team& team, const T* x, const T* y, int width) {
  Sums s;
  const T x0 = __ldg(x), y0 = __ldg(y);
  for_columns<BATCH>(team, x, y, width, [&](double u, double v) { s.uu += u * u, s.vv += v * v, s.uv += u * v; });
  // A time coordinate that is not finite makes its sum NaN.
  s.uu = team.sum(s.uu) + double(x0 * 0), s.vv = team.sum(s.vv) + double(y0 * 0), s.uv = team.sum(s.uv);
  const bool cancels = s.uv > -1 && (1 + s.uv) * (1 + s.uv) > (1 - 2 * PLAIN_SHARE) * (1 + s.uu) * (1 + s.vv);
  s.excess = cancels ? careful_excess(team, x, y, width, s) : -1;
  return s;
}

// The gradient of f(d) is scale * (ratio * u - v) for u, and scale * (inverse * v - u) for v.
struct Slope {
  double scale, ratio, inverse;
};

struct Pair {
  bool x_is_good, y_is_good;
  double x0, y0, sinh, distance;

  __device__ explicit Pair(const Sums& s) : x_is_good(s.uu <= FARTHEST), y_is_good(s.vv <= FARTHEST) {
    x0 = sqrt(1 + s.uu), y0 = sqrt(1 + s.vv);
    const double excess = s.excess < 0 ? x0 * y0 - s.uv - 1 : s.excess;
    sinh = sqrt(excess * (excess + 2)), distance = log1p(excess + sinh);
  }

  // Takes f'(d). Where the points coincide, d has a corner, and zero is the gradient that favours no direction.
  __device__ Slope slope(double derivative) const { return {sinh > 0 ? derivative / sinh : 0, y0 / x0, x0 / y0}; }
};

// The team sums the pairs that its first `steps` lanes name, one after another. Each of those lanes then finishes its own,
// so that the slow roots and logarithms run side by side. A negative row stands for no pair.
__device__ inline Pair measure(const Team& team, int steps, const T* x, long long x_row, const T* y, long long y_row, int width) {
  Sums own;
  for (int step = 0; step < steps; step++) {
    const long long i = team.from(step, x_row), j = team.from(step, y_row);
    if (j < 0) continue;
    const Sums s = sum_pair(team, x + i * width, y + j * width, width);
    if (team.lane == step) own = s;
  }
  return Pair(own);
}
