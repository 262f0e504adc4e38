// Resize and Upsample.
//
// Resizing goes axis by axis. Its coordinates are computed by operators, so they fold to constants where sizes and
// scales are fixed, and still serve where they are not.
#include <cmath>
#include <set>

#include "dispatch/inference.hpp"
#include "import/rule.hpp"
#include "import/rules/interpolation.hpp"
#include "import/rules/lists.hpp"

namespace spool::detail::onnx {
namespace {

std::string choice_of(OnnxNode& node, std::string_view name, std::initializer_list<std::string_view> choices) {
  std::string chosen = node.text(name, *choices.begin());
  if (std::find(choices.begin(), choices.end(), chosen) == choices.end())
    fail("{} \"{}\" is not supported", name, chosen);
  return chosen;
}

// The defaults are what Upsample, and Resize before opset 11, always do.
struct Resampling {
  std::string mode;
  std::string transform = "asymmetric";
  std::string rounding = "by_direction";
  double cubic_slope = 0;
  bool excludes_outside = false;
  bool antialias = false;
};

// What happens to one axis. The Vars have one element.
struct AxisResize {
  int axis = 0;
  /// The new length, as int64.
  Var size;
  /// The scale is `to / from`, in float64. Dividing last keeps a coordinate exact that falls on a pixel.
  Var to, from;
  /// Whether to compute coordinates in float32. A scale such as 0.6 is itself rounded to that, and finer arithmetic
  /// would pick other pixels: 3 / 0.6 must give 5.
  bool uses_float32 = false;
  /// The scale if it is known to be a whole number, and otherwise 0.
  std::int64_t factor = 0;
  /// For tf_crop_and_resize: the region, as fractions of the axis.
  Var start, end;
};

Var list_entry(const Var& list, std::int64_t i) { return slice(list, 0, i, i + 1); }

// Where each output position lies in the input, in float64.
Var source_coordinates(const Var& x, const AxisResize& resize, const std::string& transform) {
  const Var length = cast(extent(x, resize.axis), float64), size = cast(resize.size, float64);
  const Var position = cast(arange(resize.size), float64);
  const auto unscaled = [&](const Var& distance) {
    return cast(cast(distance * resize.from / resize.to, resize.uses_float32 ? float32 : float64), float64);
  };
  if (transform == "asymmetric") return unscaled(position);
  if (transform == "tf_half_pixel_for_nn") return where(resize.to == resize.from, position, unscaled(position + 0.5));
  if (transform == "align_corners") return position * (length - 1) / max(size - 1, 1);
  if (transform == "tf_crop_and_resize") {
    const Var along = where(size > 1, position * (length - 1) / (size - 1), (length - 1) / 2);
    return resize.start * (length - 1) + (resize.end - resize.start) * along;
  }
  Var centres = unscaled(position + 0.5) - 0.5;
  if (transform == "pytorch_half_pixel") return where(size > 1, centres, 0);
  if (transform == "half_pixel_symmetric") return centres + (length - unscaled(size)) / 2;
  return centres;
}

Var gather_clamped(const Var& x, const Var& coordinates, int axis) {
  return gather(x, clip(cast(coordinates, int64), 0, extent(x, axis) - 1), axis);
}

// Reshapes values, whose last axis runs along `axis`, to broadcast against `x`.
Var aligned_with_axis(const Var& values, const Var& x, int axis) {
  const int later = x.rank() - 1 - axis;
  return later == 0 ? values : unsqueeze(values, axis_range(-later, 0));
}

Var nearest_pixels(const Var& x, const AxisResize& resize, const Var& at, const std::string& rounding) {
  const Var nearest = rounding == "round_prefer_floor"  ? ceil(at - 0.5)
                      : rounding == "round_prefer_ceil" ? floor(at + 0.5)
                      : rounding == "floor"             ? floor(at)
                      : rounding == "ceil"              ? ceil(at)
                                                        : where(resize.to < resize.from, ceil(at), floor(at));
  return gather_clamped(x, nearest, resize.axis);
}

// Taps and weights are [taps, output positions]. Against aliasing, the filter widens as the axis shrinks.
Var filtered_pixels(const Var& x, const AxisResize& resize, const Var& coordinates, const Resampling& how) {
  const bool cubic = how.mode == "cubic";
  const Var width = how.antialias ? max(resize.from / resize.to, 1) : Var(ones({}, float64));
  const Var reach = cast(ceil(width * (cubic ? 2 : 1)), int64);
  const Var offsets = unsqueeze(cast(arange(1 - reach, reach + 1), float64), {1});
  const Var base = floor(coordinates), taps = base + offsets;
  const Var distances = tap_distances(offsets, coordinates - base) / width;
  Var weights = cubic ? cubic_filter(distances, how.cubic_slope) : linear_filter(distances);
  if (how.excludes_outside) weights = where(taps >= 0 && taps < cast(extent(x, resize.axis), float64), weights, 0);
  if (how.excludes_outside || how.antialias) weights = weights / sum(weights, 0, true);
  weights = cast(weights, x.dtype());
  const auto weighted = [&](const Var& at, const Var& by) {
    return gather_clamped(x, at, resize.axis) * aligned_with_axis(by, x, resize.axis);
  };
  if (how.antialias) return sum(weighted(taps, weights), resize.axis);
  // A few taps are faster to add one by one, because that fuses.
  Var total = weighted(taps[0], weights[0]);
  for (Dim tap = 1; tap < (cubic ? 4 : 2); ++tap) total += weighted(taps[tap], weights[tap]);
  return total;
}

// Enlarging by a whole factor needs no indices, in the gradient either. The result is not defined() for other cases.
Var enlarged_without_indices(const Var& x, const AxisResize& resize, const Resampling& how) {
  const int axis = resize.axis;
  const bool centred = how.transform.find("half_pixel") != std::string::npos && !how.transform.starts_with("tf");
  const bool repeats =
      centred ? how.rounding.starts_with("round")
              : how.transform == "asymmetric" && (how.rounding == "floor" || how.rounding == "by_direction");
  Var interleaved;
  if (how.mode == "nearest" && resize.factor > 1 && repeats) {
    interleaved = expand(unsqueeze(x, {axis + 1}), shape_with(x, axis, {1, resize.factor}));
  } else if (how.mode == "linear" && resize.factor == 2 && centred) {
    const Var length = extent(x, axis);
    const Var padded = concat({slice(x, axis, 0, 1), x, slice(x, axis, length - 1, length)}, axis);
    const auto towards = [&](int start) { return 0.75 * x + 0.25 * slice(padded, axis, start, length + start); };
    interleaved = stack({towards(0), towards(2)}, axis + 1);
  } else {
    return {};
  }
  return reshape(interleaved, shape_with(x, axis, resize.size));
}

Var resampled(Var x, std::vector<AxisResize> resizes, const Resampling& how, double extrapolated = 0) {
  if (how.mode != "nearest" && !is_float(x.dtype())) fail("{} is supported only in the mode \"nearest\"", x.dtype());
  // Inner axes are the slowest to enlarge, so they go first, while there is least to move.
  std::sort(resizes.begin(), resizes.end(), [](const AxisResize& a, const AxisResize& b) { return a.axis > b.axis; });
  Var outside;
  for (const AxisResize& resize : resizes) {
    const bool crops = resize.start.defined();
    if (resize.factor == 1 && !crops) continue;
    if (Var enlarged = enlarged_without_indices(x, resize, how); enlarged.defined()) {
      x = std::move(enlarged);
      continue;
    }
    const Var at = source_coordinates(x, resize, how.transform);
    if (crops) {
      const Var beyond = aligned_with_axis(at < 0 || at > cast(extent(x, resize.axis) - 1, float64), x, resize.axis);
      outside = outside.defined() ? outside || beyond : beyond;
    }
    x = how.mode == "nearest" ? nearest_pixels(x, resize, at, how.rounding) : filtered_pixels(x, resize, at, how);
  }
  return outside.defined() ? where(outside, extrapolated, x) : x;
}

void check_list_length(const Var& list, std::string_view name, std::size_t length) {
  if (dims(list) != Shape{static_cast<Dim>(length)})
    fail("\"{}\" has shape {}, but must have {} elements", name, dims(list), length);
}

// With align_corners, ONNX's reference divides by the fractional length that a scale gives, and its text by the
// whole one. Only what they agree on is imported.
std::vector<AxisResize> resizes_by_scales(const Var& x, const Axes& axes, const Var& scales, const Resampling& how) {
  check_list_length(scales, "scales", axes.size());
  const Tensor known = known_elements(scales);
  std::vector<AxisResize> resizes;
  for (const std::int64_t axis : axes) {
    const std::int64_t i = std::ssize(resizes);
    const double value = known.defined() ? known.at({i}) : std::nan("");
    if (known.defined() && !(value > 0 && value < 1e9)) fail("the scale {} is out of range", value);
    const Var scale = list_entry(scales, i), length = extent(x, axis);
    const std::int64_t factor = value == std::floor(value) ? static_cast<std::int64_t>(value) : 0;
    const bool whole =
        factor > 0 || (is_known(dims(x)[axis]) &&
                       std::fmod(static_cast<float>(value) * static_cast<float>(dims(x)[axis]), 1.0F) == 0);
    if (how.transform == "align_corners" && !whole)
      fail("align_corners is supported only with sizes, or with constant scales that give whole lengths");
    resizes.push_back({.axis = static_cast<int>(axis),
                       .size = factor > 0 ? length * factor : cast(cast(length, scale.dtype()) * scale, int64),
                       .to = stop_gradient(cast(scale, float64)),
                       .from = ones({}, float64),
                       .uses_float32 = how.mode == "nearest",
                       .factor = factor});
  }
  return resizes;
}

std::vector<AxisResize> resizes_by_sizes(const Var& x, const Axes& axes, const Var& sizes, const std::string& policy) {
  check_list_length(sizes, "sizes", axes.size());
  const Tensor known = known_elements(sizes);
  std::vector<AxisResize> resizes;
  Vars scales;
  for (const std::int64_t axis : axes) {
    const std::int64_t i = std::ssize(resizes);
    const Dim from = dims(x)[axis], to = known.defined() ? known.at<Dim>({i}) : fresh_symbol();
    if (is_known(to) && to < 0) fail("the size {} is negative", to);
    const Var size = list_entry(sizes, i);
    resizes.push_back({.axis = static_cast<int>(axis),
                       .size = size,
                       .to = cast(size, float64),
                       .from = cast(extent(x, axis), float64),
                       .factor = to == from                                           ? 1
                                 : is_known({from, to}) && from > 0 && to % from == 0 ? to / from
                                                                                      : 0});
    scales.push_back(resizes.back().to / resizes.back().from);
  }
  if (policy == "stretch") return resizes;
  const Var scale = policy == "not_larger" ? min(scales) : max(scales);
  for (AxisResize& resize : resizes)
    resize = {resize.axis, cast(scale * resize.from + 0.5, int64), scale, ones({}, float64)};
  return resizes;
}

Results lower_upsample(OnnxNode& node) {
  const Resampling how{choice_of(node, "mode", {"nearest", "linear"})};
  return resampled(node[0], resizes_by_scales(node[0], axis_range(0, node[0].rank()), setting_input(node, 1), how),
                   how);
}

Results lower_resize(OnnxNode& node) {
  if (node.opset() < 11) return lower_upsample(node);
  const Var& x = node[0];
  const Resampling how{choice_of(node, "mode", {"nearest", "linear", "cubic"}),
                       choice_of(node, "coordinate_transformation_mode",
                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
                       choice_of(node, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
                       node.number("cubic_coeff_a", -0.75),
                       node.flag("exclude_outside"),
                       node.flag("antialias")};
  const std::string policy = choice_of(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Axes axes = node.integers("axes", axis_range(0, x.rank()));
  for (std::int64_t& axis : axes) axis = OnnxNode::resolve(axis, x.rank());
  if (std::set(axes.begin(), axes.end()).size() != axes.size()) fail("axes {} name an axis twice", axes);

  const auto given = [&](std::size_t i) { return node.has_input(i) && dims(node[i]) != Shape{0}; };
  if (given(2) == given(3)) fail("it needs either \"scales\" or \"sizes\"");
  std::vector<AxisResize> resizes =
      given(2) ? resizes_by_scales(x, axes, setting_input(node, 2), how) : resizes_by_sizes(x, axes, node[3], policy);
  if (how.transform == "tf_crop_and_resize") {
    if (given(2)) fail("tf_crop_and_resize is supported only with sizes");
    const Var region = cast(setting_input(node, 1), float64);
    check_list_length(region, "roi", 2 * axes.size());
    for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
      resizes[i].start = list_entry(region, i);
      resizes[i].end = list_entry(region, i + std::ssize(axes));
    }
  }
  return resampled(x, std::move(resizes), how, node.number("extrapolation_value", 0));
}

}  // namespace

Rules resampling_rules() {
  return {
      {"Resize",
       {1, 4},
       lower_resize,
       "Integers only in the mode `nearest`. `tf_crop_and_resize` needs `sizes`, and so does `align_corners` unless "
       "constant `scales` give whole lengths"},
      {"Upsample", {2}, lower_upsample, "Integers only in the mode `nearest`"},
  };
}

}  // namespace spool::detail::onnx
