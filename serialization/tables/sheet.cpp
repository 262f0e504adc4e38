#include "tables/sheet.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <spool/names.hpp>

#include "files/limits.hpp"
#include "runtime/text.hpp"
#include "tables/profile.hpp"
#include "tables/rows.hpp"
#include "tables/totals.hpp"

namespace spool::detail {
namespace {

// In order of preference. Commas come after tabs and semicolons, because such files may use them as decimal marks.
constexpr char kSeparators[] = {'\t', ';', ',', ' '};
constexpr char kNoSeparator = '\n';

bool is_name(std::string_view cell) { return !is_missing(cell) && !is_value(cell); }

bool is_datum(std::string_view cell) { return !cell.empty() && !is_name(cell); }

bool has_cell(const Records& records, const Record& record, bool (*test)(std::string_view)) {
  for (std::size_t column = 0; column < record.extent; ++column) {
    if (test(records.cell(record, column))) return true;
  }
  return false;
}

// Whether such a line is a row depends on the columns, so it is ignored while they are inferred.
bool may_be_comment(const Records& records, const Record& record) {
  if (record.line_start != LineStart::hash) return record.line_start == LineStart::comment_mark;
  return record.size == 1 && (records.cell(record, 0) == "#" || records.cell(record, 0).starts_with("##"));
}

// The first records that are not empty.
std::vector<Record> top_of(const Records& records) {
  std::vector<Record> top;
  for (auto record = records.all().begin(); record != records.all().end() && top.size() < kSampleSize; ++record) {
    if (record->extent > 0) top.push_back(*record);
  }
  return top;
}

std::vector<Record> without_comments(const Records& records, std::vector<Record> some) {
  std::erase_if(some, [&](const Record& record) { return may_be_comment(records, record); });
  return some;
}

std::size_t commonest_extent(const std::vector<Record>& sample) {
  std::map<std::size_t, int> counts;
  for (const Record& record : sample) ++counts[record.extent];
  const auto rarer = [](const auto& a, const auto& b) { return a.second < b.second; };
  return std::max_element(counts.rbegin(), counts.rend(), rarer)->first;
}

// Whether a name stands above a number somewhere.
bool names_a_value(const Records& records, const Record& upper, const Record& lower) {
  for (std::size_t column = 0; column < upper.extent; ++column) {
    if (is_name(records.cell(upper, column)) && is_value(records.cell(lower, column))) return true;
  }
  return false;
}

// Titles and notes differ from the header in being narrower than the data, in holding numbers, or in having an
// empty line below them.
Record find_header(const Records& records) {
  const std::vector<Record> top = top_of(records);
  const std::vector<Record> sample = without_comments(records, top);
  if (sample.empty()) fail("it has no header and no data");
  const std::size_t extent = commonest_extent(sample);
  const auto has_only_names = [&](const Record& record) {
    return has_cell(records, record, is_name) && !has_cell(records, record, is_datum);
  };
  const auto is_wide = [&](const Record& record) { return record.extent >= extent; };
  const auto wide = std::find_if(sample.begin(), sample.end(), is_wide);
  // A data row whose numbers are all missing also has only names. Unlike a header, none of them is above a number.
  const auto could_be_header = [&](const Record& record) {
    const auto is_named_by_it = [&](const Record& other) {
      return other.line > record.line && names_a_value(records, record, other);
    };
    const auto has_values = [&](const Record& other) { return has_cell(records, other, is_value); };
    return is_wide(record) && has_only_names(record) &&
           (record.line == wide->line || std::any_of(sample.begin(), sample.end(), is_named_by_it) ||
            std::none_of(sample.begin(), sample.end(), has_values));
  };

  if (auto header = std::find_if(sample.begin(), sample.end(), could_be_header); header != sample.end()) {
    for (auto next = header + 1; next != sample.end() && has_only_names(*next); ++next) {
      if (next->follows_gap && could_be_header(*next)) header = next;
    }
    return *header;
  }
  // Some names may be numbers, such as years.
  if (wide + 1 != sample.end() && names_a_value(records, wide[0], wide[1])) return *wide;
  // The line above is a comment, as numpy.savetxt writes its header, or else is too narrow, as check_widths() will say.
  const auto data =
      std::find_if(top.begin(), top.end(), [&](const Record& record) { return record.line == wide->line; });
  if (data != top.begin() && has_only_names(data[-1])) return data[-1];
  fail("line {} holds data, but no line above it names the columns: add a header", wide->line);
}

std::vector<std::string> names_in(const Sheet& sheet, const Record& header) {
  std::vector<std::string> names;
  for (std::size_t column = 0; column < header.size; ++column) names.emplace_back(sheet.records.cell(header, column));
  if (header.line_start != LineStart::comment_mark) return names;
  if (names[0].starts_with("# ")) names[0] = std::string(trimmed(std::string_view(names[0]).substr(1)));
  if (names[0] == "#" && sheet.separator == ' ') names.erase(names.begin());
  return names;
}

// A log that gained a column has a second header. The rows above that would otherwise be skipped as notes.
void refuse_earlier_table(const Sheet& sheet) {
  const std::vector<Record> top = without_comments(sheet.records, top_of(sheet.records));
  for (std::size_t i = 0; i + 1 < top.size() && top[i + 1].line < sheet.header_line; ++i) {
    bool same_names = top[i].extent <= sheet.names.size();
    for (std::size_t column = 0; same_names && column < top[i].extent; ++column) {
      same_names = sheet.records.cell(top[i], column) == sheet.names[column];
    }
    if (same_names && names_a_value(sheet.records, top[i], top[i + 1])) {
      fail("lines {} and {} are both headers, of different widths: keep one table in a file", top[i].line,
           sheet.header_line);
    }
  }
}

Sheet lay_out(const std::string& file, std::string_view source, char separator, std::size_t max_count = SIZE_MAX) {
  Sheet sheet{file, separator, Records(source, separator, max_count)};
  const Record header = find_header(sheet.records);
  sheet.header_line = header.line;
  sheet.names = names_in(sheet, header);
  if (sheet.names.empty()) fail("it has no header and no data");
  refuse_earlier_table(sheet);
  sheet.rows = sheet.records.release();
  std::erase_if(sheet.rows, [&](const Record& row) { return row.line <= header.line; });
  select_rows(sheet, source);
  return sheet;
}

bool cuts_most_lines(std::string_view source, char separator) {
  const Records records(source, separator, kSampleSize);
  const std::vector<Record> sample = without_comments(records, top_of(records));
  return 2 * std::count_if(sample.begin(), sample.end(), [](const Record& record) { return record.size > 1; }) >
         std::ssize(sample);
}

// How well a separator explains a file: by the rows that it cuts as it does the header, and then by the numbers that
// it sets apart.
using SeparatorScore = std::pair<std::size_t, std::size_t>;

SeparatorScore score_of(const Sheet& sheet) {
  SeparatorScore score;
  for (const Record& row : sheet.rows) {
    score.first += row.size >= sheet.names.size() ? 1 : 0;
    for (std::size_t column = 0; column < row.extent; ++column)
      score.second += is_value(sheet.records.cell(row, column)) ? 1 : 0;
  }
  return score;
}

char find_separator(std::string_view source) {
  std::optional<std::string> first_error;
  std::optional<std::pair<SeparatorScore, char>> best;
  for (const char separator : kSeparators) {
    // Spaces are tried only if no other separator fits or fails, or spaces within text could hide the real columns.
    if (separator == ' ' && (first_error || (best && best->first.second > 0))) break;
    bool plausible = false;
    try {
      plausible = cuts_most_lines(source, separator);
      if (!plausible) continue;
      const Sheet sheet = lay_out({}, source, separator, kSampleSize);
      const SeparatorScore score = score_of(sheet);
      if (sheet.names.size() > 1 && (!best || score > best->first)) best = {score, separator};
    } catch (const Error& error) {
      if (plausible && !first_error) first_error = error.what();
    }
  }
  if (best) return best->second;
  try {
    // One column, whose commas are decimal marks.
    const Sheet single = lay_out({}, source, kNoSeparator, kSampleSize);
    const bool numeric = !single.rows.empty() && !is_name(single.records.cell(single.rows[0], 0));
    const bool one_name = single.names[0].find_first_of("\t;,") == std::string::npos;
    if (one_name && (numeric || !first_error)) return kNoSeparator;
    // Few lines have a separator, but the header does. Using it makes the error point at the short rows.
    if (!first_error) return single.names[0][single.names[0].find_first_of("\t;,")];
  } catch (const Error&) {
    if (!first_error) throw;
  }
  throw Error(*first_error);
}

}  // namespace

Sheet read_sheet(const std::string& file, std::string_view source) {
  if (source.find('\0') != std::string_view::npos) fail("it is not text: save it as CSV, in UTF-8");
  // Excel's hint at the separator, which is not needed. Its line end stays, so that the lines keep their numbers.
  constexpr std::string_view kHint = "sep=";
  if (source.starts_with(kHint) && source.find_first_of("\r\n") == kHint.size() + 1)
    source.remove_prefix(kHint.size() + 1);
  MemoryBudget().add(memory_for_records(source), "the table");
  Sheet sheet = lay_out(file, source, find_separator(source));
  for (std::size_t column = 0; column < sheet.names.size(); ++column) {
    if (!sheet.names[column].empty()) sheet.columns.emplace(case_folded(sheet.names[column]), column);
  }
  for (const Record& row : sample_of(sheet.rows)) {
    for (std::size_t column = 0; column < row.extent; ++column) sheet.notation.observe(sheet.records.cell(row, column));
  }
  remove_totals(sheet, source);
  return sheet;
}

void Sheet::note_left_out(const std::vector<std::int64_t>& lines, std::string_view reason) {
  constexpr std::size_t kMaxListed = 5;
  if (lines.empty()) return;
  std::vector<std::string> listed;
  for (std::size_t i = 0; i < std::min(lines.size(), kMaxListed); ++i) listed.push_back(to_text(lines[i]));
  notices.push_back(text("{}: left out line{} {}{}, {}", file, lines.size() == 1 ? "" : "s", join(listed),
                         lines.size() > kMaxListed ? text(" and {} more", lines.size() - kMaxListed) : "", reason));
}

}  // namespace spool::detail
