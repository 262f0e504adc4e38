// How the elements of an operator's outputs depend on those of its inputs.
//
// Sparsity detection, loop optimisation, fusion and data parallelism read this description, so that they need not know
// operators by name. Every field is optional. Without it an analysis assumes that everything depends on everything,
// which may be slow but is never wrong.
#pragma once

#include <functional>
#include <optional>

#include "op/call.hpp"
#include "op/input_set.hpp"

namespace spool::detail {

/// A label for each axis of a call's inputs and outputs, as in an einsum equation. Axes that share a label, from 0 up,
/// line up, and each position along them is computed independently. A label that no output has is reduced.
struct AxisLabels {
  /// An axis whose positions interact, though their order may not matter, as in a softmax. Also one that is broadcast.
  static constexpr std::int64_t kMixed = -1;
  /// An axis along which the order matters, as in a running sum or a convolution.
  static constexpr std::int64_t kOrdered = -2;

  /// Labels every axis as mixed.
  AxisLabels(const Call& call, const Types& results) {
    for (const Var& input : call.inputs) inputs.push_back(Axes(input.rank(), kMixed));
    for (const Type& result : results) outputs.push_back(Axes(result.shape.size(), kMixed));
  }

  SmallVector<Axes, 3> inputs;
  SmallVector<Axes, 1> outputs;
  /// For a cumulative operator: whether it starts from the end of the ordered axis, and whether each output leaves out
  /// the inputs at its own position.
  bool reverse = false, exclusive = false;
};

/// How an operator combines elements along the axes that it reduces or accumulates.
enum class Combiner { other, sum, mean, product, max, min, norm };

struct Structure {
  enum Kind {
    /// None of those below. A pointwise operator is known by OpDef::pointwise.
    general,
    /// The output is input 0, so its axes need no labels.
    identity,
    /// The output has the elements of input 0 in the same order, under another shape.
    reshape,
    /// The output is input 0 broadcast to another shape.
    broadcast,
    /// The output is the inputs cropped, padded with zeros or laid side by side. It needs `offsets`.
    placement,
    /// The output is input 0 with updates written or added. Its inputs and attributes are those of ScatterElements.
    scatter,
    /// Each output element combines input 0 over the axes that the output lacks. It needs `axes`.
    reduction,
    /// Each output element depends on one whole line of input 0, along the axis that is mixed. It needs `axes`.
    linewise,
    /// Each output element depends on the inputs up to its own position along the ordered axis. It needs `axes`.
    cumulative,
    /// The output is the matrix product of inputs 0 and 1.
    matrix_product,
    /// Each output element depends on a window of input 0 in every channel, and on the weights in input 1. It needs
    /// `window`.
    convolution,
    /// Each output element depends on a window of input 0 in its own channel. It needs `window`.
    pooling,
    /// The lowering shows every dependence, although the operator has a gradient rule of its own. It needs
    /// OpDef::lower.
    as_lowered,
    /// Output j is input j, but the derivative is a user's rule, which may depend on anything that it reads.
    custom_rule,
  };
  Kind kind = general;
  Combiner combiner = Combiner::other;
  /// The inputs whose elements are only copied to the outputs, so that inference can move symbols the same way.
  InputSet moved;
  /// Whether one call on a batch is known to be at least as fast as a loop over the examples.
  bool batches_well = false;

  /// Labels the axes of a call, whose sizes may be symbols. If it is not set, every axis is mixed.
  AxisLabels (*axes)(const Call&, const Types& outputs) = nullptr;
  /// For a call whose output is a vector: the output position at which each data input starts, which is negative if the
  /// input is cropped. It returns nothing if neighbouring elements do not stay neighbours.
  std::optional<Shape> (*offsets)(const Call&) = nullptr;
  /// For each output position along a spatial axis, the positions of input 0 that it reads. Spatial axis 0 comes after
  /// the batch and the channels.
  std::vector<std::vector<std::int64_t>> (*window)(const Call&, std::size_t spatial_axis) = nullptr;
};

}  // namespace spool::detail
