#pragma once

#include <string_view>

namespace spool {

/// The kernels in use: "avx512", "avx2" or "baseline". It is the best that the processor has, unless the
/// environment variable SPOOL_ISA names another. Throws if that names one that this processor lacks.
std::string_view instruction_set();

}  // namespace spool
