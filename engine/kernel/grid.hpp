// Kernels whose work a GPU can deal out to threads.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <spool/shape.hpp>

#include "kernel/fold.hpp"
#include "kernel/value.hpp"

namespace spool::detail::ir {

/// The number of iterations of the outermost parallel loops that are directly inside one another, and hold every effect
/// of the function. 1 if there are no such loops.
std::int64_t grid_size(const Function& function);

/// A group of pointwise operators and reductions over one shape. A back end chooses the loops or the threads.
struct FusedLoop {
  struct Input {
    DType dtype;
    /// Over `shape`.
    Shape strides;
  };
  struct Output {
    DType dtype;
    /// If the output is a reduction: how it folds, and `shape` with the folded axes at size 1.
    std::optional<Fold> fold = {};
    Shape kept = {};
  };

  Shape shape;
  std::vector<Input> inputs;
  /// They are contiguous. One that is no reduction may be given the memory of an input that lies just as it does.
  std::vector<Output> outputs;
  /// From an element of each input to an element of each output, or to the term that a reduction takes in.
  std::function<std::vector<Value>(Builder&, std::span<const Value>)> formula;
};

}  // namespace spool::detail::ir
