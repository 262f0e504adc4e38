// NVIDIA's run-time compiler.
#pragma once

#include <string>

#include "runtime/gpu.hpp"

namespace spool::detail::cuda {

/// A CUBIN, if NVRTC can make one that the GPU runs. Otherwise PTX, which the driver compiles. It needs no driver, and
/// throws if NVRTC is missing or fails.
std::string compile_with_nvrtc(const std::string& source, const GpuTraits& gpu);

}  // namespace spool::detail::cuda
