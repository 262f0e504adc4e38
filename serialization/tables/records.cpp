#include "tables/records.hpp"

#include <algorithm>
#include <optional>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

class Scanner {
 public:
  Scanner(std::string_view source, char separator) : rest_(source), separator_(separator) {}

  bool done() const { return rest_.empty(); }
  std::int64_t line() const { return line_; }

  /// Appends the next cell, and tells whether another follows it in the same record.
  bool read_cell(std::string& out) {
    skip_spaces();
    const std::optional<std::string> quoted = rest_.starts_with('"') ? read_quoted() : std::nullopt;
    out += trimmed(quoted ? std::string_view(*quoted) : read_plain());
    if (done()) return false;
    if (skip_line_end()) return false;
    rest_.remove_prefix(1);
    return true;
  }

 private:
  bool ends_cell(char c) const { return c == separator_ || c == '\n' || c == '\r'; }

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool skip_line_end() {
    if (!rest_.starts_with('\n') && !rest_.starts_with('\r')) return false;
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
    ++line_;
    return true;
  }

  std::string_view read_plain() {
    std::size_t size = 0;
    while (size < rest_.size() && !ends_cell(rest_[size])) ++size;
    const std::string_view cell = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return cell;
  }

  // Gives nothing, and reads nothing, where the quotes are only part of a cell, as in: "Best" run.
  std::optional<std::string> read_quoted() {
    const Scanner start = *this;
    std::string cell;
    for (rest_.remove_prefix(1); !rest_.starts_with('"') || rest_.starts_with("\"\"");) {
      if (done()) fail("line {}: a quote is never closed", start.line_);
      if (skip_line_end()) {
        cell += '\n';
      } else {
        cell += rest_[0];
        rest_.remove_prefix(rest_[0] == '"' ? 2 : 1);
      }
    }
    rest_.remove_prefix(1);
    if (separator_ != ' ') skip_spaces();
    if (done() || ends_cell(rest_[0])) return cell;
    if (line_ != start.line_) fail("line {}: a quote is never closed", start.line_);
    *this = start;
    return std::nullopt;
  }

  std::string_view rest_;
  char separator_;
  std::int64_t line_ = 1;
};

void append_utf8(std::string& out, char32_t code) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr char32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[following] | code >> 6 * following);
  for (int i = following - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

// The bytes start with a byte order mark.
std::string from_utf16(std::string_view bytes) {
  const bool big_endian = bytes[0] == '\xFE';
  const auto byte = [&](std::size_t at) -> char32_t { return static_cast<unsigned char>(bytes[at]); };
  const auto unit = [&](std::size_t at) -> char32_t { return byte(at + !big_endian) << 8 | byte(at + big_endian); };
  const auto is_low_surrogate = [](char32_t code) { return (code & 0xFC00) == 0xDC00; };
  const auto require = [](bool sound) {
    if (!sound) fail("its UTF-16 text is damaged");
  };
  require(bytes.size() % 2 == 0);
  std::string converted;
  for (std::size_t at = 2; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    require(!is_low_surrogate(code));
    if ((code & 0xFC00) == 0xD800) {
      at += 2;
      require(at < bytes.size() && is_low_surrogate(unit(at)));
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(converted, code);
  }
  return converted;
}

}  // namespace

Records::Records(std::string_view source, char separator, std::size_t most) {
  bool gap = false;
  for (Scanner scanner(source, separator); !scanner.done() && records_.size() < most;) {
    Record record{scanner.line(), bounds_.size() - 1, 0, 0, gap};
    for (bool more = true; more;) {
      more = scanner.read_cell(characters_);
      ++record.size;
      if (characters_.size() > bounds_.back()) record.extent = record.size;
      bounds_.push_back(characters_.size());
    }
    gap = record.extent == 0;
    if (!gap) records_.push_back(record);
  }
}

std::string_view Records::cell(const Record& record, std::size_t column) const {
  if (column >= record.size) return {};
  const std::size_t at = record.first + column;
  return {characters_.data() + bounds_[at], bounds_[at + 1] - bounds_[at]};
}

std::string as_utf8(std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return from_utf16(bytes);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

std::string_view trimmed(std::string_view characters) {
  static constexpr std::string_view kSpaces[] = {" ", "\t", "\n", "\u00A0"};
  for (std::size_t before = 0; before != characters.size();) {
    before = characters.size();
    for (const std::string_view space : kSpaces) {
      if (characters.starts_with(space)) characters.remove_prefix(space.size());
      if (characters.ends_with(space)) characters.remove_suffix(space.size());
    }
  }
  return characters;
}

bool same_word(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : +c; };
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [&](char x, char y) { return lower(x) == lower(y); });
}

std::string quote_cell(std::string_view cell) {
  constexpr std::size_t kLongest = 60;
  std::size_t size = std::min(cell.size(), kLongest);
  while (size < cell.size() && size > 0 && (cell[size] & 0xC0) == 0x80) --size;  // Keeps UTF-8 characters whole.
  std::string shown(cell.substr(0, size));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return '"' + shown + (size < cell.size() ? "...\"" : "\"");
}

}  // namespace spool::detail
