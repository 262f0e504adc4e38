#include "c/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "c/code.hpp"
#include "kernel/evaluate.hpp"
#include "runtime/text.hpp"

namespace spool::detail::c99 {
namespace {

std::string spell(bool value) { return value ? "true" : "false"; }

// The lowest integer has no literal: its magnitude does not fit.
std::string spell(std::int32_t value) { return value == INT32_MIN ? "INT32_MIN" : std::to_string(value); }

std::string spell(std::int64_t value) {
  if (value == INT64_MIN) return "INT64_MIN";
  if (std::abs(value) <= INT32_MAX) return std::to_string(value);
  return text("{}INT64_C({})", value < 0 ? "-" : "", std::abs(value));
}

template <std::floating_point T>
std::string spell(T value) {
  constexpr bool kSingle = std::is_same_v<T, float>;
  if (!std::isfinite(value))
    return text("{}{}{}", std::signbit(value) ? "-" : "", kSingle ? "" : "(double)",
                value != value ? "NAN" : "INFINITY");
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0" : "") + (kSingle ? "f" : "");
}

bool is_letter_or_digit(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); }

}  // namespace

std::string type_name(DType dtype) {
  if (is_float(dtype)) return by_float_type<const char*>(dtype, "float", "double");
  return to_text(dtype) + (dtype == boolean ? "" : "_t");
}

std::string type_tag(DType dtype) {
  return dtype == boolean ? "bool" : text("{}{}", is_float(dtype) ? "f" : "i", 8 * size_of(dtype));
}

std::string literal(DType dtype, std::int64_t bits) {
  return visit(dtype, [&]<class T>(T) { return spell(ir::from_bits<T>(bits)); });
}

std::string array_definition(const std::string& declaration, DType dtype, const void* data, std::int64_t size) {
  const char* bytes = static_cast<const char*>(data);
  const bool all_zero = std::all_of(bytes, bytes + size * size_of(dtype), std::logical_not());
  Strings items;
  for (std::int64_t i = 0; !all_zero && i < size; ++i)
    items.push_back(visit(dtype, [&]<class T>(T) { return spell(static_cast<const T*>(data)[i]); }));
  Code code;
  code.list(text("{}[{}] = {{", declaration, std::max<std::int64_t>(size, 1)), items, all_zero ? "0};" : "};");
  return code.str();
}

std::string identifier_part(std::string_view name) {
  constexpr std::size_t kMaxLength = 48;
  std::string part;
  for (const char c : name) {
    if (is_letter_or_digit(c)) {
      part += c;
    } else if (!part.empty() && part.back() != '_') {
      part += '_';
    }
    if (part.size() == kMaxLength) break;
  }
  if (part.ends_with('_')) part.pop_back();
  return part;
}

std::string comment(std::string_view words) {
  constexpr std::size_t kMaxLength = 400;
  std::string safe = "/* ";
  for (const char c : words.substr(0, kMaxLength)) {
    // Two question marks start a trigraph.
    const bool harmless = c >= ' ' && c <= '~' && c != '*' && c != '\\' && !(c == '?' && safe.back() == '?');
    safe += harmless ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return safe + (words.size() > kMaxLength ? "... */" : " */");
}

}  // namespace spool::detail::c99
