// The windows of a convolution or a pool, for ONNX's own operators and as tables of positions.
#pragma once

#include "export/rule.hpp"
#include "nn/window.hpp"

namespace spool::detail::exporting {

/// Where windows lie along each spatial axis, as int64 vectors.
struct Placement {
  Placement(const Call& call, const Var& image, const Shape& kernel);

  /// The attributes of an ONNX operator with these windows, if runtimes agree on their meaning.
  std::optional<Attrs> attributes() const;

  std::string auto_pad;
  bool rounds_up;
  Window window;
  Var sizes, before, after, counts;
};

/// Every tap of every window, as matrices [taps, windows]. Gathering and scattering by them serves for any type, and
/// for the gradients that ONNX has no operator for.
class Taps {
 public:
  Taps(const Placement& placement, Var image);

  /// [batch, channels, taps, windows], with zeros for the padding.
  Var read(const Var& values) const;
  /// The adjoint: adds each tap to its place in an image of zeros.
  Var spread(const Var& taps) const;
  /// The number of each window's taps that fall in the image, or in its padding too.
  Var count(bool with_padding) const;

  /// [batch, channels, windows]: the position of the first largest element of each window of the image.
  Var argmax_positions() const;
  /// Adds `values` at `positions`, both [batch, channels, any], in an image of zeros.
  Var scattered(const Var& positions, const Var& values) const;

  /// The spatial axes of the result in place of the last axis.
  Var unflattened(const Var& values) const { return reshape(values, {shape_of(values, 0, 2), counts_}); }

 private:
  Var image_, counts_;
  /// In the flattened image. A tap in the padding repeats the first of its window that is not.
  Var positions_;
  Var inside_, within_padding_;
};

/// [batch, channels, positions].
inline Var planes(const Var& x) { return reshape(x, {shape_of(x, 0, 2), extent(x, 2, x.rank())}); }

}  // namespace spool::detail::exporting
