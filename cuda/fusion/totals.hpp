// A group's reductions. Each block folds its own share, and if that leaves several partial totals for an element of the
// output, a second kernel folds those. No atomic operation takes part, so a result is the same in every run.
#pragma once

#include "fusion/source.hpp"
#include "reduce/folding.hpp"

namespace spool::detail::cuda {

struct FusedReduction {
  Fold fold;
  DType dtype;
  /// Its position among the step's outputs.
  std::size_t output;
  /// The axes of the partial totals, and the output's strides along them, which are 0 for those that are still to fold.
  std::vector<NamedAxis> axes;
  Shape output_strides;
  /// Where the partial totals lie, if they are not already the result.
  std::size_t scratch = 0;

  /// As on the CPU, totals have 64 bits.
  DType total_type() const { return is_float(dtype) ? float64 : int64; }
  std::string identity() const;
  /// The name of the function that folds two totals.
  std::string function(KernelSource& code) const { return code.fold_function(fold, total_type()); }

  Shape sizes() const;
  bool needs_finishing() const;

  /// The element at the axes' indices, in the output or among the partial totals.
  std::string in_output(Pointer output) const;
  std::string in_partials(Pointer partials) const;
};

/// The second kernel, for reductions that need finishing.
GeneratedKernel finishing_kernel(std::span<const FusedReduction> reductions, bool wide_indices);

}  // namespace spool::detail::cuda
