#include "text/spelling.hpp"

#include <fmt/format.h>

#include <cmath>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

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

// Unlike std::toupper, this does not depend on the host's locale.
std::string with_letters_moved(std::string name, char from, char to) {
  for (char& c : name) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return name;
}

}  // namespace

std::string type_name(DType dtype) {
  constexpr const char* kNames[kTypeCount] = {"float", "double", "int32_t", "int64_t", "bool"};
  return kNames[index_of(dtype)];
}

std::string type_tag(DType dtype) {
  constexpr const char* kTags[kTypeCount] = {"f32", "f64", "i32", "i64", "bool"};
  return kTags[index_of(dtype)];
}

std::string libm_call(std::string_view function, DType dtype, std::string_view arguments) {
  return text("{}{}({})", function, dtype == float32 ? "f" : "", arguments);
}

std::string literal(const Tensor& tensor, std::int64_t position) {
  return visit(tensor.dtype(), [&]<class T>(T) { return spell(elements<T>(tensor)[position]); });
}

std::string literal(DType dtype, double number) {
  return visit(dtype, [&]<class T>(T) { return spell(convert<T>(number)); });
}

std::int64_t countable(std::int64_t count) {
  if (count > INT32_MAX) fail("cannot export as C: {} is too many elements or steps for its 32-bit indices", count);
  return count;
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

std::string upper_case(std::string name) { return with_letters_moved(std::move(name), 'a', 'A'); }
std::string lower_case(std::string name) { return with_letters_moved(std::move(name), 'A', 'a'); }

std::string replace_all(std::string source, std::string_view from, std::string_view to) {
  for (std::size_t at = source.find(from); at != std::string::npos; at = source.find(from, at + to.size()))
    source.replace(at, from.size(), to);
  return source;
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
