// Fills a JsonDocument from nlohmann/json's event parser. No other file includes that library, which is slow to
// compile.
#include <algorithm>
#include <charconv>
#include <clocale>
// It asserts that strtod() read all of a number, which is not so in every locale: see number_float().
#define JSON_ASSERT(condition) static_cast<void>(0)
#include <nlohmann/json.hpp>

#include "json/document.hpp"
#include "json/writing.hpp"

namespace spool::detail {
namespace {

// Where the string or comment that starts at `at` ends, or the next position if none starts there.
std::size_t skip_token(std::string_view source, std::size_t at) {
  const auto after = [&](std::string_view close) {
    return std::min(source.find(close, at + 2), source.size()) + close.size();
  };
  if (source.substr(at).starts_with("//")) return std::min(after("\n"), after("\r"));
  if (source.substr(at).starts_with("/*")) return after("*/");
  if (source[at] == '"') {
    for (++at; at < source.size() && source[at] != '"'; ++at) at += source[at] == '\\' ? 1 : 0;
  }
  return at + 1;
}

// Python writes non-finite numbers as bare words. Gives the text with those in quotes, or nothing if it has none.
std::string quote_non_finite(std::string_view source) {
  std::string quoted;
  if (source.find("NaN") == std::string_view::npos && source.find("Infinity") == std::string_view::npos) return quoted;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < source.size();) {
    std::size_t length = 0;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (source[at] == word[0] && source.substr(at).starts_with(word)) length = word.size();
    }
    if (length == 0) {
      at = skip_token(source, at);
      continue;
    }
    quoted.append(source, copied, at - copied).append(1, '"').append(source, at, length).append(1, '"');
    copied = at += length;
  }
  if (copied != 0) quoted.append(source, copied);
  return quoted;
}

}  // namespace

class JsonDocument::Builder {
 public:
  Builder(JsonDocument& document, std::string_view verbatim_key)
      : items_(document.items_), strings_(document.strings_), verbatim_key_(verbatim_key) {}

  bool null() { return add({JsonKind::null}); }
  bool boolean(bool value) { return add({JsonKind::boolean, 0, {.integer = value ? 1 : 0}}); }
  // Only a literal with a minus sign comes here, so zero is "-0".
  bool number_integer(std::int64_t value) {
    return value == 0 ? number_float(-0.0, "-0") : add({JsonKind::integer, 0, {.integer = value}});
  }
  bool number_unsigned(std::uint64_t value) {
    if (!std::in_range<std::int64_t>(value)) return number_float(static_cast<double>(value), std::to_string(value));
    return add({JsonKind::integer, 0, {.integer = static_cast<std::int64_t>(value)}});
  }
  bool number_float(double value, const std::string& digits) {
    if (!verbatim_ && point_.size() == 1) return add({JsonKind::real, 0, {.real = value}});
    // The parser puts in the first byte of the locale's decimal point. Where that has more, `value` is cut short.
    std::string written = digits;
    std::replace(written.begin(), written.end(), point_[0], '.');
    if (verbatim_) return add(store(JsonKind::verbatim, written));
    if (std::from_chars(written.data(), written.data() + written.size(), value).ec != std::errc())
      fail("the number {} is out of range", written);
    return add({JsonKind::real, 0, {.real = value}});
  }
  bool string(const std::string& value) { return add(store(JsonKind::string, value)); }
  static bool binary(const nlohmann::json::binary_t&) { return false; }

  bool start_array(std::size_t) { return open(JsonKind::array); }
  bool end_array() { return close(); }
  bool start_object(std::size_t) { return open(JsonKind::object); }
  bool key(const std::string& name) {
    if (open_.size() == 1) verbatim_ = !verbatim_key_.empty() && name == verbatim_key_;
    items_.push_back(store(JsonKind::string, name));
    return true;
  }
  bool end_object() {
    keys_.clear();
    for (const Json::Member member : Json(&items_[open_.back()], strings_.data()).members())
      keys_.push_back(member.key);
    std::sort(keys_.begin(), keys_.end());
    const auto repeated = std::adjacent_find(keys_.begin(), keys_.end());
    if (repeated != keys_.end()) fail("an object has the key \"{}\" twice", *repeated);
    return close();
  }

  static bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) {
    constexpr std::size_t kLongestMessage = 300;
    const std::string_view message = error.what();
    fail("invalid JSON: {}", message.substr(message.find("] ") + 2, kLongestMessage));
  }

 private:
  JsonItem store(JsonKind kind, const std::string& characters) {
    if (!std::in_range<std::uint32_t>(characters.size())) fail("a string is longer than 4 GiB");
    const JsonItem item{kind, static_cast<std::uint32_t>(characters.size()), {.offset = strings_.size()}};
    strings_ += characters;
    return item;
  }
  bool add(const JsonItem& item) {
    if (!open_.empty() && ++items_[open_.back()].size == 0) fail("a list has too many elements");
    items_.push_back(item);
    return true;
  }
  bool open(JsonKind kind) {
    if (open_.size() == kDeepestJson) fail("lists and objects are nested more than {} deep", kDeepestJson);
    add({kind});
    open_.push_back(items_.size() - 1);
    return true;
  }
  bool close() {
    items_[open_.back()].descendants = items_.size() - open_.back() - 1;
    open_.pop_back();
    return true;
  }

  std::vector<JsonItem>& items_;
  std::string& strings_;
  std::string_view verbatim_key_;
  bool verbatim_ = false;
  std::string point_ = std::localeconv()->decimal_point;
  std::vector<std::size_t> open_;
  std::vector<std::string_view> keys_;
};

JsonDocument::JsonDocument(std::string_view source, std::string_view verbatim_key) {
  if (source.empty()) fail("expected JSON, but the text is empty");
  // The parser would take a zero byte for the end.
  if (source.find('\0') != std::string_view::npos) fail("expected JSON in UTF-8, but this is UTF-16 or binary data");
  const std::string quoted = quote_non_finite(source);
  if (!quoted.empty()) source = quoted;
  Builder builder(*this, verbatim_key);
  nlohmann::json::sax_parse(source, &builder, nlohmann::json::input_format_t::json, /*strict=*/true,
                            /*ignore_comments=*/true);
}

std::string escaped_json(std::string_view characters) {
  const nlohmann::json value = characters;
  try {
    return value.dump();
  } catch (const nlohmann::json::type_error&) {
    fail("cannot write {} as JSON: it is not UTF-8",
         value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
}

}  // namespace spool::detail
