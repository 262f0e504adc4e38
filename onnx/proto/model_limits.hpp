// Checks an encoded model against the limits on files, before anything is allocated for its messages.
#pragma once

#include <string_view>

#include "files/limits.hpp"

namespace spool::detail::onnx {

/// Adds what the decoded messages will take to `memory`. It stops silently at malformed data: the decoder stops there
/// too, and reports the place.
void check_model_limits(std::string_view model, MemoryBudget& memory);

}  // namespace spool::detail::onnx
