// Which kernels this processor runs.
#pragma once

#include <spool/detail/compiler.h>

#include <string_view>

SPOOL_API_BEGIN
namespace spool {

/// The kernels in use: "avx512", "avx2", "neon" or "baseline". It is the best that the processor has, unless the
/// environment variable SPOOL_ISA names another. Throws if that names one that this processor lacks.
std::string_view instruction_set();

}  // namespace spool
SPOOL_API_END
