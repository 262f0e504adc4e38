// Numbers as spreadsheets write them: with a decimal point or a decimal comma, and perhaps with grouped digits.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace spool::detail {

struct Numeral {
  /// As read_double() reads it.
  std::string plain;
  bool grouped = false;
};

/// The number that a cell holds if `mark` is the decimal mark.
std::optional<Numeral> read_numeral(std::string_view cell, char mark);

/// Whether a cell is a number with either mark.
bool is_numeral(std::string_view cell);

/// Whether a cell is empty, or is one of the usual words for no value.
bool is_missing(std::string_view cell);

/// Whether a cell is a number, TRUE or FALSE.
bool is_value(std::string_view cell);

/// The mark in a cell like 1,234 or 1.234, which is a number with either mark but not the same one. Otherwise 0.
char ambiguous_mark(std::string_view cell);

/// What the cells seen so far show about their decimal mark and digit grouping.
struct Notation {
  void observe(std::string_view cell);
  /// The decimal mark, or 0 if the cells show none or both.
  char mark() const { return point == comma ? '\0' : point ? '.' : ','; }

  bool point = false;
  bool comma = false;
  bool grouped = false;
};

}  // namespace spool::detail
