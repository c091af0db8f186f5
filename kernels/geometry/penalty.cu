// weight[level] * (d(child, parent) - ln(1 + |level difference|))^2 for each row, and with `slopes`, what its gradient needs.
//
// With `order`, siblings are taken one after another, so that their parent comes from memory only once.
#include "geometry/lorentz.cuh"

// The verdict's position is REASONS * row + reason, as in gogpu/graph/geometry/penalty.go.
enum { BAD_PARENT, BAD_LEVEL, BAD_WEIGHT, BAD_POINT, REASONS };

struct Weights {
  const void* values;
  long long bytes_each, count;

  __device__ double operator[](long long level) const {
    return !values ? 1 : bytes_each == 8 ? ((const double*)values)[level] : ((const float*)values)[level];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    ontology_penalty(Integers parents, Integers levels, Weights weights, const T* coords, const int* order, T* penalties,
                     const T* grad, Slope* slopes, long long rows, long long width, long long steps, unsigned long long* verdict) {
  const Team team;
  const long long place = team.number * steps + team.lane;
  const bool mine = team.lane < steps && place < rows;
  int row = 0, parent = -1;
  if (mine) {
    row = order ? order[place] : place;
    const long long index = parents[row];
    if (index < -1 || index >= rows) refuse(verdict, (long long)REASONS * row + BAD_PARENT);
    else parent = index;
  }
  const Pair pair = measure(team, steps, coords, row, coords, parent, width);
  if (!mine) return;

  const long long level = levels[row];
  double weight = 0, error = 0;
  if (level < 0 || level >= weights.count) {
    refuse(verdict, (long long)REASONS * row + BAD_LEVEL);
  } else if (parent >= 0) {
    weight = weights[level], error = pair.distance - log1p(fabs(double(level - levels[parent])));
    if (!isfinite(weight) || weight < 0) refuse(verdict, (long long)REASONS * row + BAD_WEIGHT);
    if (!pair.x_is_good) refuse(verdict, (long long)REASONS * row + BAD_POINT);
    if (!pair.y_is_good) refuse(verdict, (long long)REASONS * parent + BAD_POINT);
  }
  penalties[row] = weight * error * error;
  if (slopes) slopes[row] = pair.slope(2 * weight * error * (grad ? grad[row] : 1));
}
