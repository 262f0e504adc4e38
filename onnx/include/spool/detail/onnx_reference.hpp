#pragma once

#include <string>

namespace spool::detail {

/// The text of docs/onnx-operators.md.
std::string onnx_operators_markdown();

}  // namespace spool::detail
