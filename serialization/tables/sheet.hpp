// The layout of a CSV file: its separator, its header, and which records are rows of data.
#pragma once

#include <map>

#include "tables/numerals.hpp"
#include "tables/records.hpp"

namespace spool::detail {

struct Sheet {
  std::string file;
  char separator;
  Records records;
  std::int64_t header_line = 0;
  /// One for each column. A column with no name has an empty one.
  std::vector<std::string> names;
  /// The named columns, by their case_folded() names.
  std::multimap<std::string, std::size_t> columns;
  std::vector<Record> rows;
  /// What the first rows show, across all columns.
  Notation notation;
  /// Messages about lines that look like rows but were left out.
  std::vector<std::string> notices;

  /// Adds a notice, unless there are no lines. `reason` completes "left out line 3, ".
  void note_left_out(const std::vector<std::int64_t>& lines, std::string_view reason);
};

/// `file` is only kept, for later messages.
Sheet read_sheet(const std::string& file, std::string_view source);

}  // namespace spool::detail
