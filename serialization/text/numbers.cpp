// libc++ has no std::from_chars for floats before version 20.
#include "text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <cmath>

namespace spool::detail {

std::optional<double> read_double(std::string_view word) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc() || end != word.data() + word.size()) return {};
  if (value != 0 && !std::isinf(value)) return value;
  // Debian's version of the library rounds to these without saying so.
  const bool was_rounded = word.find_first_of("123456789") < word.find_first_of("eE");
  return was_rounded ? std::nullopt : std::optional(value);
}

}  // namespace spool::detail
