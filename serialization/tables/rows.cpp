#include "tables/rows.hpp"

#include <algorithm>
#include <functional>

#include "runtime/text.hpp"
#include "tables/profile.hpp"

namespace spool::detail {
namespace {

// This many columns are enough to tell a comment from a row, and bound the work on a wide table.
constexpr std::size_t kProfiledColumns = 32;

std::vector<ColumnProfile> profile_plain_rows(const Sheet& sheet) {
  std::vector<Record> sample;
  for (auto row = sheet.rows.begin(); row != sheet.rows.end() && sample.size() < kSampleSize; ++row) {
    if (row->extent > 0 && row->line_start != LineStart::comment_mark) sample.push_back(*row);
  }
  return profile_columns(sheet.records, sample, sample.empty() ? 0 : std::min(sheet.names.size(), kProfiledColumns));
}

// Whether every column of numbers, from `first` on, has a cell here that could be one of its own.
bool fits_columns(const Records& records, const Record& record, const std::vector<ColumnProfile>& columns,
                  std::size_t first) {
  for (std::size_t column = first; column < columns.size(); ++column) {
    const std::string_view cell = records.cell(record, column);
    if (columns[column].is_numeric() && (column >= record.size || !(is_value(cell) || is_missing(cell)))) return false;
  }
  return true;
}

bool has_value(const Records& records, const Record& record) {
  for (std::size_t column = 0; column < record.extent; ++column) {
    if (is_value(records.cell(record, column))) return true;
  }
  return false;
}

enum class LineKind { row, comment, commented_row };

LineKind kind_of_line(const Sheet& sheet, const Record& line, const std::vector<ColumnProfile>& columns) {
  const std::string_view first = sheet.records.cell(line, 0);
  const std::string_view unmarked = trimmed(first.substr(std::min(first.find_first_not_of('#'), first.size())));
  const bool starts_with_numbers = !columns.empty() && columns[0].is_numeric();
  if (line.line_start == LineStart::hash && unmarked.empty() && line.size == 1) {
    // A spreadsheet writes #### for a number that is too wide for its cell.
    return sheet.names.size() > 1 || (starts_with_numbers && first == "#") ? LineKind::comment : LineKind::row;
  }
  if (line.line_start != LineStart::comment_mark) return LineKind::row;

  const bool valued = has_value(sheet.records, line);
  const bool has_width = line.extent <= sheet.names.size() && (valued || line.size >= sheet.names.size());
  if (!has_width || !fits_columns(sheet.records, line, columns, 1)) return LineKind::comment;
  if (columns.empty()) return valued ? LineKind::row : LineKind::comment;
  if (starts_with_numbers) return valued || is_value(unmarked) ? LineKind::commented_row : LineKind::comment;
  if (!valued || columns[0].anomaly_of(unmarked) == Anomaly::none) return LineKind::commented_row;
  fail(
      "line {} starts like a comment, but has the cells of a row: put quotes around {} if it is data, or else remove "
      "the line",
      line.line, quote_cell(first));
}

void remove_comments(Sheet& sheet, const std::vector<ColumnProfile>& columns) {
  std::vector<std::int64_t> commented_rows;
  std::erase_if(sheet.rows, [&](const Record& line) {
    if (line.line_start == LineStart::plain || line.line_start == LineStart::quote) return false;
    const LineKind kind = kind_of_line(sheet, line, columns);
    if (kind == LineKind::commented_row) commented_rows.push_back(line.line);
    return kind != LineKind::row;
  });
  sheet.note_left_out(commented_rows, "as commented out with \"# \"");
}

// With one column, an empty line is a missing value. With more, it is only spacing, and so is a line of bare
// separators, which is how spreadsheets write an empty row.
void remove_spacing(Sheet& sheet) {
  const bool one_column = std::all_of(sheet.names.begin() + 1, sheet.names.end(), std::mem_fn(&std::string::empty));
  const auto is_empty = [&](const Record& row) {
    return row.extent == 0 && !(one_column && row.line_start == LineStart::quote);
  };
  std::vector<Record>& rows = sheet.rows;
  while (!rows.empty() && is_empty(rows.back())) rows.pop_back();

  std::vector<std::int64_t> lines;
  bool double_spaced = true;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    double_spaced &= is_empty(rows[i]) == (i % 2 == 0);
    if (is_empty(rows[i]) && (one_column || rows[i].size > 1)) lines.push_back(rows[i].line);
  }
  if (one_column && !double_spaced) return;
  std::erase_if(rows, is_empty);
  sheet.note_left_out(lines, one_column ? "as the file is double-spaced" : "with every cell empty");
}

// A row of another width than the header's may have its numbers in the wrong columns. It may only leave out
// columns of text at its end, as people do with remarks.
void check_widths(const Sheet& sheet) {
  std::size_t min_cells = 0;
  for (const Record& row : sheet.rows) {
    for (std::size_t end = std::min(row.extent, sheet.names.size()); end > min_cells; --end) {
      if (is_numeral(sheet.records.cell(row, end - 1))) min_cells = end;
    }
  }
  for (const Record& row : sheet.rows) {
    if (row.size >= min_cells && row.extent <= sheet.names.size()) continue;
    const char* fix = row.size < min_cells     ? "keep the separators of empty cells, and start a note with \"# \""
                      : sheet.separator == ',' ? "name every column, and put quotes around a cell with a comma in it"
                                               : "name every column";
    fail("line {} has {} cell{}, but the header on line {} has {}: {}", row.line, row.size, row.size == 1 ? "" : "s",
         sheet.header_line, sheet.names.size(), fix);
  }
}

// Two stray quotes, such as ditto marks or tokens, make one cell of all the rows between them.
void refuse_quoted_rows(const Sheet& sheet, std::string_view source, const std::vector<ColumnProfile>& columns) {
  for (const MultilineRecord& record : sheet.records.multiline()) {
    if (record.line <= sheet.header_line) continue;
    std::string unquoted(source.substr(record.offset, record.length));
    std::replace(unquoted.begin(), unquoted.end(), '"', '_');
    const Records lines(unquoted, sheet.separator);
    const auto is_row = [&](const Record& line) {
      return line.extent == 0 ||
             (line.extent <= sheet.names.size() && has_value(lines, line) && fits_columns(lines, line, columns, 0));
    };
    if (std::all_of(lines.all().begin(), lines.all().end(), is_row)) {
      fail(
          "line {}: a quote joins the lines up to {} into one row, though each has the cells of a row: write a cell "
          "that is just a quote as \"\"\"\"",
          record.line, record.line + lines.all().back().line - 1);
    }
  }
}

}  // namespace

void select_rows(Sheet& sheet, std::string_view source) {
  const std::vector<ColumnProfile> columns = profile_plain_rows(sheet);
  remove_comments(sheet, columns);
  remove_spacing(sheet);
  check_widths(sheet);
  refuse_quoted_rows(sheet, source, columns);
}

}  // namespace spool::detail
