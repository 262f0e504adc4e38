#include "tables/profile.hpp"

#include "tables/numerals.hpp"

namespace spool::detail {
namespace {

constexpr char kAnyNumber = '0';
constexpr std::string_view kAnyLetter = "a";

// Labels in a series have the same pattern: a and b, or s9 and s10, or two dates.
std::string pattern_of(std::string_view label) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (label.size() == 1 && !is_digit(label[0])) return std::string(kAnyLetter);
  std::string pattern;
  for (const char c : label) {
    const bool within_number = pattern.ends_with(kAnyNumber) && (is_digit(c) || c == '.' || c == ',');
    if (!within_number) pattern += is_digit(c) ? kAnyNumber : c;
  }
  return pattern;
}

}  // namespace

ColumnProfile::ColumnProfile(const Records& records, std::span<const Record> rows, std::size_t column) {
  for (const Record& row : rows) {
    const std::string_view cell = records.cell(row, column);
    if (is_value(cell)) {
      ++values_;
    } else if (is_missing(cell)) {
      has_gaps_ = true;
    } else {
      ++words_;
      patterns_.insert(pattern_of(cell));
    }
  }
}

Anomaly ColumnProfile::anomaly_of(std::string_view cell) const {
  if (cell.empty()) return has_gaps_ ? Anomaly::none : Anomaly::new_label;
  if (is_missing(cell) || (values_ > 0 && is_value(cell)) || patterns_.contains(pattern_of(cell))) return Anomaly::none;
  if (words_ == 0) return values_ > 0 ? Anomaly::outlier : Anomaly::new_label;
  const std::string& first = *patterns_.begin();
  const bool is_series =
      words_ > 1 && patterns_.size() == 1 && (first == kAnyLetter || first.find(kAnyNumber) != std::string::npos);
  return is_series ? Anomaly::outlier : Anomaly::new_label;
}

std::vector<ColumnProfile> profile_columns(const Records& records, std::span<const Record> rows, std::size_t columns) {
  std::vector<ColumnProfile> profiles;
  for (std::size_t column = 0; column < columns; ++column) profiles.emplace_back(records, sample_of(rows), column);
  return profiles;
}

}  // namespace spool::detail
