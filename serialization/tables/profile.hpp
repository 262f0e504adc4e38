// What the cells of a column have in common. A line that differs from this is probably not a row of data.
#pragma once

#include <set>
#include <span>

#include "tables/records.hpp"

namespace spool::detail {

/// The number of records that are sampled to infer a file's layout and its columns' profiles.
inline constexpr std::size_t kSampleSize = 200;

inline std::span<const Record> sample_of(std::span<const Record> all) {
  return all.first(std::min(all.size(), kSampleSize));
}

/// How unusual a cell is for its column, in increasing order.
enum class Anomaly {
  /// It repeats a label, goes on with a series such as s1, s2, or is a number among numbers.
  none,
  /// It is another word among words, or the column's first empty cell.
  new_label,
  /// It is text among numbers, or breaks a series.
  outlier,
};

class ColumnProfile {
 public:
  ColumnProfile(const Records& records, std::span<const Record> rows, std::size_t column);

  /// Whether most of the cells that are not missing hold values.
  bool is_numeric() const { return values_ > words_; }
  Anomaly anomaly_of(std::string_view cell) const;

 private:
  int values_ = 0;
  int words_ = 0;
  bool has_gaps_ = false;
  std::set<std::string> patterns_;
};

/// One for each of the first `columns`, from a sample of the rows.
std::vector<ColumnProfile> profile_columns(const Records& records, std::span<const Record> rows, std::size_t columns);

}  // namespace spool::detail
