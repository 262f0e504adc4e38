#pragma once

#include "device/accelerator.hpp"

namespace spool::detail {

/// This build's GPUs: accelerator.cpp defines it if there is CUDA, and absent.cpp if not.
const AcceleratorSource& built_in_accelerators();

namespace cuda {

class Gpu;

/// The GPU behind an accelerator, in a build with CUDA. Starts it at its first use, and throws if it cannot be used.
Gpu& open_gpu(int index);

}  // namespace cuda
}  // namespace spool::detail
