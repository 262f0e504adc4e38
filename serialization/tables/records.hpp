// The syntax of CSV: text cut into records and cells, as in RFC 4180 but with any separator and line end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spool::detail {

/// How a record's text starts.
enum class LineStart : std::uint8_t {
  plain,
  quote,
  /// One or more # and then a space.
  comment_mark,
  /// A # that is followed by anything else.
  hash,
};

struct Record {
  std::int64_t line;
  /// Where its cells start among all of the file's.
  std::size_t first;
  std::size_t size;
  /// One past its last cell that is not empty.
  std::size_t extent;
  bool follows_gap;
  LineStart line_start;
};

/// A record that has line ends within quotes, and where it is in the source.
struct MultilineRecord {
  std::int64_t line;
  std::size_t offset;
  std::size_t length;
};

/// Cells lose their quotes and the space around them. An empty line is a record of one empty cell.
class Records {
 public:
  /// Reads up to `max_count` records that are not empty. A space as the separator stands for any run of spaces.
  Records(std::string_view source, char separator, std::size_t max_count = SIZE_MAX);

  const std::vector<MultilineRecord>& multiline() const { return multiline_; }
  const std::vector<Record>& all() const { return records_; }
  /// Moves the records out. cell() still works on them.
  std::vector<Record> release() { return std::exchange(records_, {}); }
  /// Empty past the record's end.
  std::string_view cell(const Record& record, std::size_t column) const;

 private:
  std::vector<Record> records_;
  std::vector<MultilineRecord> multiline_;
  std::string characters_;
  std::vector<std::size_t> bounds_{0};
};

/// The most memory that Records can take for this text, whichever separator it turns out to have.
std::uint64_t memory_for_records(std::string_view source);

std::string_view trimmed(std::string_view characters);

/// Whether two texts differ only in the case of ASCII letters.
bool same_word(std::string_view a, std::string_view b);

/// A cell in quotes for a message, cut short if it is long.
std::string quote_cell(std::string_view cell);

}  // namespace spool::detail
