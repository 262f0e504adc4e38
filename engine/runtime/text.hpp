// Formatting messages. Arguments are converted to strings first, so that most translation units need not include fmt.
#pragma once

#include <initializer_list>
#include <spool/dtype.hpp>
#include <spool/error.hpp>
#include <spool/shape.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace spool::detail {

std::string shortest_text(double value);

template <class T>
std::string to_text(const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    return shortest_text(value);
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return std::string(value);
  } else {
    return std::string(spool::to_string(value));
  }
}

/// Refers to an argument of a message. It owns nothing, so the many places that format one need no cleanup.
class TextArgument {
 public:
  template <class T>
  explicit TextArgument(const T& value)
      : value_(&value), convert_([](const void* erased) { return to_text(*static_cast<const T*>(erased)); }) {}

  std::string converted() const { return convert_(value_); }

 private:
  const void* value_;
  std::string (*convert_)(const void*);
};

std::string substitute(std::string_view pattern, std::initializer_list<TextArgument> arguments);
[[noreturn]] void throw_substituted(std::string_view pattern, std::initializer_list<TextArgument> arguments);

/// Replaces each {} in `pattern` with the next argument.
template <class... Arguments>
std::string text(std::string_view pattern, const Arguments&... arguments) {
  return substitute(pattern, {TextArgument(arguments)...});
}

template <class... Arguments>
[[noreturn]] SPOOL_COLD void fail(std::string_view pattern, const Arguments&... arguments) {
  throw_substituted(pattern, {TextArgument(arguments)...});
}

/// These change only ASCII letters, whatever the locale is.
std::string upper_case(std::string name);
std::string lower_case(std::string name);

std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

/// ` (did you mean "x"?)` for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace spool::detail
