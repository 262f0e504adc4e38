#pragma once

#include <optional>
#include <string_view>

namespace spool::detail {

/// The nearest double to a decimal number, "inf" or "nan", whatever the locale. Nothing if `word` is anything else, or
/// is out of range.
std::optional<double> read_double(std::string_view word);

}  // namespace spool::detail
