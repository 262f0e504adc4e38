#pragma once

#include <spool/detail/compiler.h>

#include <string>

SPOOL_API_BEGIN
namespace spool::detail {

/// The text of docs/onnx-operators.md.
std::string onnx_operators_markdown();

}  // namespace spool::detail
SPOOL_API_END
