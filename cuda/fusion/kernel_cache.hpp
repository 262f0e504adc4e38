// Compiling generated source, once for each text.
#pragma once

#include <string>

#include "runtime/gpu.hpp"

namespace spool::detail::cuda {

/// The kernel of that name in `source`. Callers with the same source share one module, and the process keeps the images
/// that were used last. Any thread may call this. Throws if NVRTC is missing or fails.
std::shared_ptr<CUfunc_st> compiled_kernel(Gpu& gpu, const std::string& source, const char* name);

}  // namespace spool::detail::cuda
