// FieldKind an encoded model to the limits on files, before anything is allocated for its messages.
#pragma once

#include <string_view>

#include "files/limits.hpp"

namespace spool::detail::onnx {

/// Adds what the decoded messages will take to `memory`. It stops without a word at any damage, because the decoder
/// gets no further than that, and can say where it is.
void check_model_limits(std::string_view model, MemoryBudget& memory);

}  // namespace spool::detail::onnx
