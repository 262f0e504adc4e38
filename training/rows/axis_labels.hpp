// How each operator relates the axes of its inputs and outputs, in the manner of an einsum equation.
#pragma once

#include "op/op_def.hpp"

namespace spool::detail {

/// Axes with one label, from 0 up, run side by side: each position along them is computed on its own. A label that no
/// output has is reduced.
struct AxisLabels {
  /// An axis whose positions meet, though their order may not matter, as in a softmax. Also one that is broadcast.
  static constexpr std::int64_t kMixed = -1;
  /// An axis along which the order matters, as in a running sum or a convolution.
  static constexpr std::int64_t kOrdered = -2;

  std::vector<Axes> inputs;
  std::vector<Axes> outputs;
};

/// For a call on abstract values whose results have the shapes `outputs`. Every axis of an unknown operator is mixed.
AxisLabels label_axes(const Call& call, const std::vector<Shape>& outputs);

}  // namespace spool::detail
