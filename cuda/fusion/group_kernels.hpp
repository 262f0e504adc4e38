// A fused loop as CUDA source.
#pragma once

#include "fusion/source.hpp"
#include "kernel/grid.hpp"

namespace spool::detail::cuda {

struct GroupKernels {
  /// In the order in which they run.
  std::vector<GeneratedKernel> kernels;
  std::size_t scratch;
};

/// The loop has elements.
GroupKernels write_kernels(const ir::FusedLoop& loop, int multiprocessors);

}  // namespace spool::detail::cuda
