#pragma once

#include <string_view>
#include <vector>

namespace spool::detail::onnx {

/// The built-in operators that can be exported, sorted by name.
std::vector<std::string_view> exported_operators();

}  // namespace spool::detail::onnx
