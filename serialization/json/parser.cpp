// Everything that uses nlohmann/json's SAX parser. No other file includes that library, which is slow to compile.
#include <algorithm>
#include <clocale>
#include <istream>
// The library asserts that strtod() reads all of a number, which fails in some locales: see number_float().
#define JSON_ASSERT(condition) static_cast<void>(0)
#include <nlohmann/json.hpp>

#include "files/limits.hpp"
#include "json/document.hpp"
#include "json/key_scan.hpp"
#include "json/writing.hpp"
#include "text/encoding.hpp"
#include "text/numbers.hpp"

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

// The parser's events carry no position. It reads through this iterator, which leaves its position where we can see it.
struct TextCursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  const char** at;

  char operator*() const { return **at; }
  TextCursor& operator++() {
    ++*at;
    return *this;
  }
  bool operator==(const TextCursor& other) const { return *at == *other.at; }
};

// The library's message says what it expected. For the commonest slips this adds the cause.
std::string_view likely_cause(std::string_view source, std::size_t characters_read) {
  if (characters_read > source.size()) return " (the text stops too soon: it may have been cut short)";
  const std::string_view read = source.substr(0, characters_read);
  if (!read.ends_with(']') && !read.ends_with('}')) return {};
  const std::size_t before = read.substr(0, read.size() - 1).find_last_not_of(" \t\r\n");
  return before != std::string_view::npos && read[before] == ',' ? " (JSON has no comma after the last item)" : "";
}

class ChunkBuffer final : public std::streambuf {
 public:
  explicit ChunkBuffer(ByteStream bytes) : bytes_(std::move(bytes)) {}

 private:
  int_type underflow() override {
    constexpr std::size_t kChunk = 1 << 16;
    chunk_ = bytes_.take(kChunk);
    // The parser would stop at Python's bare words, so they become zeros. A chunk must not end inside one.
    for (const std::string_view word : {"NaN", "Infinity"}) {
      for (std::size_t i = 1; i < word.size(); ++i) {
        if (chunk_.ends_with(word.substr(0, i))) chunk_ += bytes_.take(1);
      }
      for (std::size_t at = chunk_.find(word); at != std::string::npos; at = chunk_.find(word, at))
        chunk_.replace(at, word.size(), std::string(word.size() - 1, ' ').insert(0, 1, '0'));
    }
    setg(chunk_.data(), chunk_.data(), chunk_.data() + chunk_.size());
    return chunk_.empty() ? traits_type::eof() : traits_type::to_int_type(chunk_[0]);
  }

  ByteStream bytes_;
  std::string chunk_;
};

// A SAX handler. Returning false stops the parser.
struct KeyScanner {
  bool key(const std::string& name) {
    visit(depth, name);
    return true;
  }
  bool start_object(std::size_t) { return ++depth <= max_depth; }
  bool start_array(std::size_t) { return ++depth <= max_depth; }
  bool end_object() { return --depth > 0; }
  bool end_array() { return --depth > 0; }

  static bool null() { return true; }
  static bool boolean(bool) { return true; }
  static bool number_integer(std::int64_t) { return true; }
  static bool number_unsigned(std::uint64_t) { return true; }
  static bool number_float(double, const std::string&) { return true; }
  static bool string(const std::string&) { return true; }
  static bool binary(const nlohmann::json::binary_t&) { return false; }
  static bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception&) { return false; }

  const KeyVisitor& visit;
  std::int64_t max_depth = file_limits().nesting;
  std::int64_t depth = 0;
};

}  // namespace

void scan_keys(ByteStream json, const KeyVisitor& visit) {
  ChunkBuffer buffer(std::move(json));
  std::istream stream(&buffer);
  KeyScanner scanner{visit};
  nlohmann::json::sax_parse(stream, &scanner, nlohmann::json::input_format_t::json, /*strict=*/false,
                            /*ignore_comments=*/true);
}

class JsonDocument::Builder {
 public:
  Builder(JsonDocument& document, std::string_view source, std::string_view verbatim_key)
      : items_(document.items_), strings_(document.strings_), source_(source), verbatim_key_(verbatim_key) {}

  void parse() {
    const char* end = source_.data() + source_.size();
    nlohmann::json::sax_parse(TextCursor{&at_}, TextCursor{&end}, this, nlohmann::json::input_format_t::json,
                              /*strict=*/true,
                              /*ignore_comments=*/true);
  }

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
    const std::optional<double> exact = read_double(written);
    if (!exact) fail("{}: the number {} is out of range", line_at(at_ - 1), written);
    return add({JsonKind::real, 0, {.real = *exact}});
  }
  bool string(const std::string& value) { return add(store(JsonKind::string, value)); }
  static bool binary(const nlohmann::json::binary_t&) { return false; }

  bool start_array(std::size_t) { return open(JsonKind::array); }
  bool end_array() { return close(); }
  bool start_object(std::size_t) { return open(JsonKind::object); }
  bool key(const std::string& name) {
    if (open_.size() == 1) verbatim_ = !verbatim_key_.empty() && name == verbatim_key_;
    keys_.push_back({store(JsonKind::string, name), at_});
    append(keys_.back().name);
    return true;
  }
  bool end_object() {
    const auto name = [&](const Key& key) { return Json(&key.name, strings_.data()).string(); };
    const auto first = keys_.end() - items_[open_.back()].size;
    std::sort(first, keys_.end(), [&](const Key& a, const Key& b) { return name(a) < name(b); });
    const auto twin =
        std::adjacent_find(first, keys_.end(), [&](const Key& a, const Key& b) { return name(a) == name(b); });
    if (twin != keys_.end()) {
      fail("{}: an object has the key \"{}\" twice", line_at(std::max(twin[0].end, twin[1].end)), name(*twin));
    }
    keys_.erase(first, keys_.end());
    return close();
  }

  bool parse_error(std::size_t characters_read, const std::string&, const nlohmann::json::exception& error) const {
    constexpr std::size_t kMaxMessageLength = 300;
    std::string_view message = error.what();
    message = message.substr(message.find("] ") + 2, kMaxMessageLength);
    if (!message.starts_with("parse error at line")) fail("{}: {}", line_at(at_ - 1), message);
    fail("invalid JSON: {}{}", message, likely_cause(source_, characters_read));
  }

 private:
  struct Key {
    JsonItem name;
    const char* end;
  };

  std::string line_at(const char* at) const { return text("line {}", 1 + std::count(source_.data(), at, '\n')); }

  JsonItem store(JsonKind kind, const std::string& characters) {
    if (!std::in_range<std::uint32_t>(characters.size())) fail("a string is longer than 4 GiB");
    const JsonItem item{kind, static_cast<std::uint32_t>(characters.size()), {.offset = strings_.size()}};
    strings_ += characters;
    return item;
  }
  bool add(const JsonItem& item) {
    if (!open_.empty() && ++items_[open_.back()].size == 0) fail("a list has too many elements");
    append(item);
    return true;
  }
  void append(const JsonItem& item) {
    const auto bytes = static_cast<std::int64_t>((items_.size() + 1) * sizeof item + strings_.size());
    if (bytes > limits_.memory) require_within(&FileLimits::memory, bytes, "once it is parsed, the JSON");
    items_.push_back(item);
  }
  bool open(JsonKind kind) {
    const std::int64_t depth = std::ssize(open_) + 1;
    if (depth > limits_.nesting) require_within(&FileLimits::nesting, depth, line_at(at_) + ": the JSON");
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
  std::string_view source_;
  /// How far the parser has read.
  const char* at_ = source_.data();
  FileLimits limits_ = file_limits();
  std::string_view verbatim_key_;
  bool verbatim_ = false;
  std::string point_ = std::localeconv()->decimal_point;
  std::vector<std::size_t> open_;
  /// The keys of the objects that are still open, to detect duplicates.
  std::vector<Key> keys_;
};

JsonDocument::JsonDocument(std::string_view source, std::string_view verbatim_key) {
  require_within(&FileLimits::memory, std::ssize(source), "the JSON");
  const std::string converted = is_utf16(source) ? as_utf8(std::string(source)) : std::string();
  if (is_utf16(source)) source = converted;
  if (source.empty()) fail("expected JSON, but the text is empty");
  // The parser would take a zero byte for the end.
  if (const std::size_t zero = source.find('\0'); zero != std::string_view::npos) {
    fail("expected JSON, but byte {} is zero: this is binary data, or UTF-16 with no byte order mark", zero);
  }
  const std::string quoted = quote_non_finite(source);
  if (!quoted.empty()) source = quoted;
  Builder(*this, source, verbatim_key).parse();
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
