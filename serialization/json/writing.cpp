#include "json/writing.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <spool/names.hpp>

#include "tensor/elements.hpp"
#include "text/numbers.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxNumberLength = 32;

char* write_digits(char* first, double value) { return std::to_chars(first, first + kMaxNumberLength, value).ptr; }

// Most readers of JSON go through a double, and rounding twice can turn a float's shortest text into its neighbour.
char* write_digits(char* first, float value) {
  char* last = std::to_chars(first, first + kMaxNumberLength, value).ptr;
  const double wide = read_double({first, last}).value_or(0);
  return static_cast<float>(wide) == value ? last : write_digits(first, static_cast<double>(value));
}

}  // namespace

template <Element T>
void append_json(std::string& out, T value) {
  char digits[kMaxNumberLength];
  if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    out.append(digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
  } else if (std::isfinite(value)) {
    char* last = write_digits(digits, value);
    out.append(digits, last - digits);
    if (std::none_of(digits, last, [](char c) { return c == '.' || c == 'e'; })) out += ".0";
  } else {
    out += std::isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
  }
}

template void append_json(std::string&, float);
template void append_json(std::string&, double);
template void append_json(std::string&, std::int32_t);
template void append_json(std::string&, std::int64_t);
template void append_json(std::string&, bool);

void append_json(std::string& out, std::string_view characters) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(characters.begin(), characters.end(), is_plain)) {
    out.append(1, '"').append(characters).append(1, '"');
  } else {
    out += escaped_json(characters);
  }
}

void append_json(std::string& out, const Shape& integers) {
  append_list(out, integers, [&](std::int64_t integer) { append_json(out, integer); });
}

void append_type(std::string& out, const Tensor& tensor) {
  append_json(out += "\"dtype\": ", to_string(tensor.dtype()));
  append_json(out += ", \"shape\": ", tensor.shape());
}

void append_elements(std::string& out, const Tensor& tensor, std::int64_t begin, std::int64_t end) {
  const Tensor stored = tensor.reshaped({tensor.size()}).sliced(0, begin, end);
  const Tensor piece = is_narrow(stored.dtype()) ? stored.cast(widened(stored.dtype())) : stored;
  visit(piece.dtype(), [&]<class T>(T) {
    for (const T value : piece.data<T>()) append_json(begin++ == 0 ? out : out += ", ", value);
  });
}

}  // namespace spool::detail

std::string spool::json_quoted(std::string_view name) { return detail::json_of(name); }
