// An operator's `emit` as CUDA source, with a thread for each iteration of its parallel loops.
#pragma once

#include "fusion/source.hpp"

namespace spool::detail::cuda {

/// Gives nothing if the function has too few such iterations, or needs too much memory in each.
std::optional<GeneratedKernel> write_grid_kernel(const ir::Function& function);

}  // namespace spool::detail::cuda
