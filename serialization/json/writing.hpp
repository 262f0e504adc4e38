// Values as JSON text that reads back exactly.
#pragma once

#include <spool/tensor.hpp>
#include <string>
#include <string_view>

namespace spool::detail {

/// A float always has a point or an exponent, so that it reads back as one. A non-finite one is a string.
template <Element T>
void append_json(std::string& out, T value);
void append_json(std::string& out, std::string_view characters);
void append_json(std::string& out, const Shape& integers);

template <class T>
std::string json_of(const T& value) {
  std::string out;
  append_json(out, value);
  return out;
}

/// Appends `[a, b, …]`, calling `append` for each item.
template <class Items, class Append>
void append_list(std::string& out, const Items& items, const Append& append) {
  out += '[';
  const char* separator = "";
  for (const auto& item : items) {
    out += separator;
    separator = ", ";
    append(item);
  }
  out += ']';
}

/// Appends `"dtype": …, "shape": …`.
void append_type(std::string& out, const Tensor& tensor);

/// Appends the elements [begin, end) of a contiguous tensor, with a comma before all but the tensor's first.
void append_elements(std::string& out, const Tensor& tensor, std::int64_t begin, std::int64_t end);

/// Any text in quotes, by the JSON library. Throws unless it is UTF-8.
std::string escaped_json(std::string_view characters);

}  // namespace spool::detail
