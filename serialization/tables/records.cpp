#include "tables/records.hpp"

#include <algorithm>
#include <optional>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

// Upper bounds, since a separator or a line end may be in quotes.
struct Counts {
  std::size_t records = 0;
  std::size_t cells = 0;
};

template <class IsSeparator>
Counts count_cells(std::string_view source, const IsSeparator& is_separator) {
  const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
  Counts counts;
  char previous = '\n';
  for (const char c : source) {
    counts.records += ends_line(previous) && !(previous == '\r' && c == '\n');
    counts.cells += is_separator(c) && !ends_line(c) && !(c == ' ' && previous == ' ');
    previous = c;
  }
  counts.cells += counts.records;
  return counts;
}

class Scanner {
 public:
  Scanner(std::string_view source, char separator) : rest_(source), separator_(separator) {}

  bool done() const { return rest_.empty(); }
  std::int64_t line() const { return line_; }
  std::size_t left() const { return rest_.size(); }

  /// How the next record starts.
  LineStart line_start() {
    skip_spaces();
    if (rest_.starts_with('"')) return LineStart::quote;
    if (!rest_.starts_with('#')) return LineStart::plain;
    const std::size_t after = rest_.find_first_not_of('#');
    return after != std::string_view::npos && rest_[after] == ' ' ? LineStart::comment_mark : LineStart::hash;
  }

  /// Appends the next cell, notes the line on which it ends, and tells whether another follows it in the same record.
  bool read_cell(std::string& out, std::int64_t& last_line) {
    skip_spaces();
    const std::optional<std::string> quoted = rest_.starts_with('"') ? read_quoted() : std::nullopt;
    out += trimmed(quoted ? std::string_view(*quoted) : read_plain());
    last_line = line_;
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

}  // namespace

Records::Records(std::string_view source, char separator, std::size_t max_count) {
  if (max_count == SIZE_MAX) {  // Growing by doubling would take up to three times the memory.
    const Counts counts = count_cells(source, [&](char c) { return c == separator; });
    records_.reserve(counts.records);
    bounds_.reserve(counts.cells + 2);
    characters_.reserve(source.size());
  }
  bool gap = false;
  std::size_t filled = 0;
  for (Scanner scanner(source, separator); !scanner.done() && filled < max_count;) {
    const std::size_t offset = source.size() - scanner.left();
    Record record{scanner.line(), bounds_.size() - 1, 0, 0, gap, scanner.line_start()};
    std::int64_t last_line = 0;
    for (bool more = true; more;) {
      more = scanner.read_cell(characters_, last_line);
      ++record.size;
      if (characters_.size() > bounds_.back()) record.extent = record.size;
      bounds_.push_back(characters_.size());
    }
    gap = record.extent == 0;
    if (gap) bounds_.resize(record.first + 1);
    filled += gap ? 0 : 1;
    records_.push_back(record);
    if (last_line > record.line) multiline_.push_back({record.line, offset, source.size() - scanner.left() - offset});
  }
}

std::uint64_t memory_for_records(std::string_view source) {
  const Counts counts = count_cells(source, [](char c) { return c == ',' || c == ';' || c == '\t' || c == ' '; });
  return source.size() + counts.records * sizeof(Record) + counts.cells * sizeof(std::size_t);
}

std::string_view Records::cell(const Record& record, std::size_t column) const {
  if (column >= record.extent) return {};
  const std::size_t at = record.first + column;
  return {characters_.data() + bounds_[at], bounds_[at + 1] - bounds_[at]};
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
  constexpr std::size_t kMaxLength = 60;
  std::size_t size = std::min(cell.size(), kMaxLength);
  while (size < cell.size() && size > 0 && (cell[size] & 0xC0) == 0x80) --size;  // Keeps UTF-8 characters whole.
  std::string shown(cell.substr(0, size));
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return '"' + shown + (size < cell.size() ? "...\"" : "\"");
}

}  // namespace spool::detail
