// Kernels that are printed from the IR, and that NVRTC compiles. Both functions throw if it is missing or fails.
#pragma once

#include "kernel/grid.hpp"
#include "runtime/gpu.hpp"

namespace spool::detail::cuda {

/// One kernel, and a small second one if a reduction spans several blocks. The loop has elements.
Kernel fuse(Gpu& gpu, const ir::FusedLoop& loop);

/// As Accelerator::bind_grid().
std::optional<Kernel> bind_grid(Gpu& gpu, const ir::Function& function);

}  // namespace spool::detail::cuda
