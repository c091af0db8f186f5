// The maps between the hyperboloid and its charts. With `grad`, the gradient of their input instead.
// Each scales the spatial part by a function of its length. gogpu/graph/geometry/chart.go is the CPU twin.
#include "geometry/checks.cuh"
#include "geometry/team.cuh"

enum { FROM_TANGENT, FROM_BALL, TO_TANGENT, TO_BALL };

// The slopes are derivatives by the length, divided by the length.
struct Radial {
  double scale, time, scale_slope, time_slope;
};

__device__ inline Radial radial(int map, double squared) {
  const double length = sqrt(squared);
  if (map == FROM_BALL) {
    const double scale = 2 / (1 - squared);
    return {scale, scale - 1, scale * scale, scale * scale};
  }
  const double time = map == FROM_TANGENT ? cosh(length) : sqrt(1 + squared);
  if (map == TO_BALL) return {1 / (1 + time), 0, -1 / ((1 + time) * (1 + time) * time), 0};
  if (squared < 1e-30) return {1, 1, 0, 1};
  const double scale = (map == FROM_TANGENT ? sinh(length) : asinh(length)) / length;
  return {scale, time, ((map == FROM_TANGENT ? time : 1 / time) - scale) / squared, scale};
}

// `limit` is what the input's squared length must stay below.
extern "C" __global__ void __launch_bounds__(THREADS)
    hyperboloid_map(const T* __restrict__ in, const T* __restrict__ grad, T* __restrict__ out, long long rows, long long dimensions,
                    long long map, double limit, unsigned long long* verdict) {
  const Team team;
  const long long row = team.number;
  if (row >= rows) return;
  // Each pointer moves to its row's spatial part, which a time coordinate may precede.
  const bool onto = map == FROM_TANGENT || map == FROM_BALL, timed = grad ? !onto : onto;
  const auto start = [&](bool has_time) { return row * (dimensions + has_time) + has_time; };
  in += start(!onto), out += start(timed);
  if (grad) grad += start(onto);

  double squared = onto ? 0 : in[-1] * 0, dot = 0;
  _Pragma("unroll 8") for (int i = team.lane; i < dimensions; i += LANES) {
    const double value = in[i];
    squared += value * value;
    if (grad) dot += value * grad[i];
  }
  squared = team.sum(squared), dot = team.sum(dot);
  if (!(squared < limit) && team.lane == 0) refuse(verdict, row);

  const Radial r = radial(map, squared);
  if (timed && team.lane == 0) out[-1] = grad ? 0 : r.time;
  const double along = grad ? r.scale_slope * dot + (onto ? r.time_slope * grad[-1] : 0) : r.scale;
  _Pragma("unroll 8") for (int i = team.lane; i < dimensions; i += LANES) out[i] = along * in[i] + (grad ? r.scale * grad[i] : 0);
}
