#pragma once

#include "kernels/indexing.hpp"

namespace spool::detail::cuda {

struct PointwiseArguments : KernelArguments {
  const void* inputs[3];
  /// The output is contiguous. It may share its memory with a contiguous input.
  void* output;
  DType output_type;
  /// The operator's place in the kernel's list of definitions.
  int definition;
  /// For an integer division by zero.
  unsigned code;
  Walk<3> walk;
};

}  // namespace spool::detail::cuda
