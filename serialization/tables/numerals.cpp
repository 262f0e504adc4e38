#include "tables/numerals.hpp"

#include <algorithm>

#include "tables/records.hpp"

namespace spool::detail {
namespace {

bool take(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

// Moves a run of digits to `out`, and returns its length.
std::size_t take_digits(std::string_view& rest, std::string& out) {
  std::size_t count = 0;
  while (count < rest.size() && rest[count] >= '0' && rest[count] <= '9') out += rest[count++];
  rest.remove_prefix(count);
  return count;
}

void take_sign(std::string_view& rest, std::string& out) {
  if (take(rest, "-") || take(rest, "\u2212")) {
    out += '-';
  } else {
    take(rest, "+");
  }
}

// A plain space is not among these, because it may as well stand between two numbers.
bool take_group_separator(std::string_view& rest, char mark) {
  return take(rest, mark == '.' ? "," : ".") || take(rest, "\u00A0") || take(rest, "\u202F") || take(rest, "'");
}

bool has_mark(std::string_view cell) {
  return std::any_of(cell.begin(), cell.end(), [](char c) { return c == '.' || c == ','; });
}

// Whether a cell has only digits, one mark and perhaps a minus sign. Such a cell shows its decimal mark, and says
// nothing of grouping.
bool is_plain_decimal(std::string_view cell, char mark) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const auto others = std::count_if(cell.begin(), cell.end(), [](char c) { return c < '0' || c > '9'; });
  return others == 1 && cell.find(mark) != std::string_view::npos;
}

}  // namespace

std::optional<Numeral> read_numeral(std::string_view cell, char mark) {
  constexpr std::size_t kGroup = 3;
  Numeral numeral;
  std::string& out = numeral.plain;
  take_sign(cell, out);
  const bool leading_zero = cell.starts_with('0');
  std::size_t digits = take_digits(cell, out);
  if (digits >= 1 && digits <= kGroup && !leading_zero) {
    while (take_group_separator(cell, mark)) {
      if (take_digits(cell, out) != kGroup) return std::nullopt;
      numeral.grouped = true;
    }
  }
  if (take(cell, {&mark, 1})) digits += take_digits(cell, out += '.');
  if (digits == 0) return std::nullopt;
  if (!numeral.grouped && (take(cell, "e") || take(cell, "E"))) {
    take_sign(cell, out += 'e');
    if (take_digits(cell, out) == 0) return std::nullopt;
  }
  if (!cell.empty()) return std::nullopt;
  return numeral;
}

bool is_numeral(std::string_view cell) { return read_numeral(cell, '.') || read_numeral(cell, ','); }

bool is_missing(std::string_view cell) {
  static constexpr std::string_view kWords[] = {"", "NA", "N/A", "#N/A", "NaN", "-NaN", "null", "None", "-", "?"};
  return std::any_of(std::begin(kWords), std::end(kWords), [&](auto word) { return same_word(cell, word); });
}

bool is_value(std::string_view cell) { return is_numeral(cell) || same_word(cell, "true") || same_word(cell, "false"); }

char ambiguous_mark(std::string_view cell) {
  // Such a cell ends in its mark and three digits, which rules out most without reading them.
  if (cell.size() < 4 || !has_mark(cell.substr(cell.size() - 4, 1))) return '\0';
  if (!read_numeral(cell, ',') || !read_numeral(cell, '.')) return '\0';
  return cell[cell.find_first_of(".,")];
}

void Notation::observe(std::string_view cell) {
  if (!has_mark(cell) || (point && is_plain_decimal(cell, '.')) || (comma && is_plain_decimal(cell, ','))) return;
  const std::optional<Numeral> with_point = read_numeral(cell, '.');
  const std::optional<Numeral> with_comma = read_numeral(cell, ',');
  if (with_point.has_value() == with_comma.has_value()) return;
  (with_point ? point : comma) = true;
  grouped |= (with_point ? with_point : with_comma)->grouped;
}

}  // namespace spool::detail
