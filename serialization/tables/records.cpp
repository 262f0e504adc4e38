#include "tables/records.hpp"

#include <iconv.h>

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

std::string from_utf16(std::string bytes) {
  std::string converted(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = converted.data();
  std::size_t unread = bytes.size();
  std::size_t room = converted.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) fail("this system cannot convert UTF-16: save it as UTF-8");
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread != 0) fail("its UTF-16 text is damaged");
  converted.resize(converted.size() - room);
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
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return from_utf16(std::move(bytes));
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
