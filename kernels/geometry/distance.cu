// The distance between each row of x and that of y. With `grad`, their gradients instead.
#include "geometry/lorentz.cuh"

// A step of 0 makes one point serve every row. The verdict's position is twice a row, plus 1 if it is y's.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    lorentz_distance(const T* x, long long x_step, const T* y, long long y_step, T* distances, const T* grad, T* dx, T* dy,
                     long long rows, long long width, long long steps, unsigned long long* verdict) {
  const Team team;
  const long long first = team.number * steps, row = first + team.lane;
  const bool mine = team.lane < steps && row < rows;
  const Pair pair = measure(team, steps, x, row * x_step, y, mine ? row * y_step : -1, width);
  if (!pair.x_is_good) refuse(verdict, 2 * row * x_step);
  if (!pair.y_is_good) refuse(verdict, 2 * row * y_step + 1);
  if (!grad) {
    if (mine) distances[row] = pair.distance;
    return;
  }
  const Slope own = pair.slope(mine ? grad[row] : 0);
  for (int step = 0; step < steps && first + step < rows; step++) {
    const Slope s = {team.from(step, own.scale), team.from(step, own.ratio), team.from(step, own.inverse)};
    const long long start = (first + step) * width;
    _Pragma("unroll 4") for (int column = team.lane; column < width; column += LANES) {
      const double u = __ldg(x + start * x_step + column), v = __ldg(y + start * y_step + column);
      dx[start + column] = column ? s.scale * fma(s.ratio, u, -v) : 0;
      dy[start + column] = column ? s.scale * fma(s.inverse, v, -u) : 0;
    }
  }
}
