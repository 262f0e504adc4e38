// Sampling at arbitrary points. A grid's last axis lists a point's coordinates from the innermost axis outwards, each
// running from -1 to 1 across the image.
#include "import/rule.hpp"
#include "import/rules/arithmetic.hpp"
#include "import/rules/interpolation.hpp"

namespace spool::detail::onnx {
namespace {

// The pixels that each point reads. All three are [batch, taps, points].
struct GridTaps {
  Var indices, weights, inside;
};

struct GridSampler {
  explicit GridSampler(OnnxNode& node)
      : padding(node.text("padding_mode", "zeros")), aligned(node.flag("align_corners")) {
    const std::string prefix = node.opset() < 20 ? "bi" : "";
    const std::string mode = node.text("mode", prefix + "linear");
    if (mode != "nearest" && mode != prefix + "linear" && mode != prefix + "cubic")
      fail("mode \"{}\" is not supported", mode);
    if (padding != "zeros" && padding != "border" && padding != "reflection")
      fail("padding_mode \"{}\" is not supported", padding);
    reach = mode == "nearest" ? 0 : mode.ends_with("linear") ? 1 : 2;
  }

  // Reflects about the outermost pixels' centres with align_corners, and otherwise about their edges.
  Var reflected(const Var& indices, const Var& length) const {
    const Var period = max(aligned ? 2 * length - 2 : 2 * length, 1);
    const Var phase = floored_remainder(indices, period);
    return where(phase < length, phase, period - phase - (aligned ? 0 : 1));
  }

  // `coordinates` is [batch, 1, points].
  GridTaps along_axis(const Var& coordinates, const Var& length) const {
    constexpr double kCubicSlope = -0.75;
    const Var size = cast(length, coordinates.dtype());
    const Var at = aligned ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
    Var taps = round(at), weights = ones_like(at);
    if (reach > 0) {
      const Var offsets = unsqueeze(cast(arange(1 - reach, reach + 1), at.dtype()), {1});
      const Var base = floor(at), distances = tap_distances(offsets, at - base);
      taps = base + offsets;
      weights = reach == 1 ? linear_filter(distances) : cubic_filter(distances, kCubicSlope);
    }
    const Var indices = cast(taps, int64);
    return {padding == "reflection" ? reflected(indices, length) : clip(indices, 0, length - 1), weights,
            indices >= 0 && indices < length};
  }

  std::string padding;
  bool aligned;
  /// The taps on each side of a point.
  int reach = 0;
};

// Every tap of the outer axes with every tap of one more.
GridTaps crossed_taps(const GridTaps& outer, const GridTaps& inner, const Var& inner_length) {
  const auto rows = [](const Var& taps) { return unsqueeze(taps, {2}); };
  const auto columns = [](const Var& taps) { return unsqueeze(taps, {1}); };
  const auto merged = [](const Var& pairs) {
    return reshape(pairs, {extent(pairs, 0), extent(pairs, 1, 3), extent(pairs, 3)});
  };
  return {merged(rows(outer.indices) * inner_length + columns(inner.indices)),
          merged(rows(outer.weights) * columns(inner.weights)), merged(rows(outer.inside) && columns(inner.inside))};
}

Results lower_grid_sample(OnnxNode& node) {
  const Var &x = node[0], &grid = node[1];
  const int rank = x.rank();
  if (rank < 3 || grid.rank() != rank || !may_equal({dims(grid)[0], dims(grid).back()}, {dims(x)[0], rank - 2}))
    fail("a grid of shape {} does not fit an input of shape {}", dims(grid), dims(x));
  if (!is_float(x.dtype())) fail("{} is not supported", x.dtype());
  const GridSampler sampler(node);
  const Var points = matrix_transpose(reshape(grid, {extent(grid, 0), extent(grid, 1, rank - 1), rank - 2}));
  GridTaps taps;
  for (int axis = 2; axis < rank; ++axis) {
    const GridTaps own = sampler.along_axis(slice(points, 1, rank - 1 - axis, rank - axis), extent(x, axis));
    taps = axis == 2 ? own : crossed_taps(taps, own, extent(x, axis));
  }
  const Var planes = reshape(x, {shape_of(x, 0, 2), extent(x, 2, rank)});
  const Var indices = expand(unsqueeze(flatten(taps.indices), {1}), {extent(x, 1), 1});
  Var pixels = reshape(gather_elements(planes, indices, 2), {shape_of(x, 0, 2), shape_of(taps.indices, 1)});
  if (sampler.padding == "zeros") pixels = where(unsqueeze(taps.inside, {1}), pixels, 0);
  const Var sampled = sum(pixels * unsqueeze(cast(taps.weights, x.dtype()), {1}), 2);
  return reshape(sampled, {shape_of(x, 0, 2), shape_of(grid, 1, rank - 1)});
}

Results lower_affine_grid(OnnxNode& node) {
  const Var &theta = node[0], &sizes = node[1];
  const Dim rank = dims(sizes) == Shape{5} ? 3 : 2;
  if (dims(sizes) != Shape{rank + 2} || !may_equal(dims(theta), {fresh_symbol(), rank, rank + 1}))
    fail("matrices of shape {} do not fit sizes of shape {}", dims(theta), dims(sizes));
  const bool aligned = node.flag("align_corners");
  const auto column = [&](Dim j) { return unsqueeze(theta[{ellipsis, j}], axis_range(1, rank + 1)); };
  Var grid = column(rank);
  for (Dim j = 0; j < rank; ++j) {
    const Var length = slice(sizes, 0, rank + 1 - j, rank + 2 - j);
    const Var line = cast(2 * arange(length) + 1 - length, theta.dtype()) /
                     cast(aligned ? max(length - 1, 1) : length, theta.dtype());
    grid += column(j) * unsqueeze(line, axis_range(1, j + 2));
  }
  return grid;
}

}  // namespace

Rules grid_rules() {
  return {
      {"AffineGrid", {2}, lower_affine_grid},
      {"GridSample", {2}, lower_grid_sample, "Floats only"},
  };
}

}  // namespace spool::detail::onnx
