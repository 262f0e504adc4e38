// A sheet's columns, found by name and read as numbers.
#include <charconv>
#include <cmath>
#include <spool/data.hpp>
#include <spool/names.hpp>

#include "files/files.hpp"
#include "tables/sheet.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"
#include "tensors/json_tensor.hpp"
#include "text/encoding.hpp"
#include "text/numbers.hpp"

namespace spool {

using namespace detail;

namespace {

// Those with exactly this name, or else with it in another letter case.
std::vector<std::size_t> columns_named(const Sheet& sheet, std::string_view name) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  for (auto [entry, end] = sheet.columns.equal_range(case_folded(name)); entry != end; ++entry) {
    if (sheet.names[entry->second] == name) exact.push_back(entry->second);
    loose.push_back(entry->second);
  }
  return exact.empty() ? loose : exact;
}

[[noreturn]] void fail_no_column(const Sheet& sheet, std::string_view name) {
  constexpr std::size_t kMaxListed = 20;
  std::vector<std::string> listed;
  for (const std::string& other : sheet.names) {
    if (!other.empty() && listed.size() <= kMaxListed) listed.push_back(quote_cell(other));
  }
  if (listed.size() > kMaxListed) listed.back() = "...";
  std::string hint;
  for (std::size_t column = 0; !sheet.rows.empty() && column < sheet.rows[0].extent; ++column) {
    if (!same_word(sheet.records.cell(sheet.rows[0], column), name)) continue;
    hint = text("; if line {} is the header, put an empty line above it", sheet.rows[0].line);
  }
  fail("{}: there is no column \"{}\"{}; the header on line {} has {}{}", sheet.file, name,
       suggestion(name, sheet.names), sheet.header_line, join(listed), hint);
}

std::size_t find_column(const Sheet& sheet, std::string_view name) {
  const std::vector<std::size_t> found = columns_named(sheet, name);
  if (found.empty()) fail_no_column(sheet, name);
  if (found.size() > 1) {
    fail("{}: line {}: columns {} and {} are both named \"{}\": rename one", sheet.file, sheet.header_line,
         found[0] + 1, found[1] + 1, name);
  }
  return found[0];
}

template <Element T>
T parse(const std::string& plain) {
  const char* const end = plain.data() + plain.size();
  std::int64_t whole = 0;
  if constexpr (std::is_integral_v<T>) {
    const auto result = std::from_chars(plain.data(), end, whole);
    if (result.ec == std::errc() && result.ptr == end) {
      if (static_cast<std::int64_t>(static_cast<T>(whole)) != whole) fail("{} does not fit {}", plain, dtype_of<T>);
      return static_cast<T>(whole);
    }
  }
  const std::optional<double> number = read_double(plain);
  if (!number) fail("{} does not fit {}", plain, dtype_of<T>);
  const double value = *number;
  if constexpr (std::is_same_v<T, float>) {
    return narrowed(value);
  } else if constexpr (std::is_integral_v<T>) {
    if (value != std::trunc(value)) fail("{} is not a whole number, as {} needs", plain, dtype_of<T>);
    // From here on a double has lost digits that the file may have had.
    constexpr double kFirstInexact = 0x1p53;
    if (std::abs(value) >= kFirstInexact) fail("{} does not fit {} exactly", plain, dtype_of<T>);
    return parse<T>(std::to_string(static_cast<std::int64_t>(value)));
  } else {
    return value;
  }
}

class ColumnReader {
 public:
  ColumnReader(const Sheet& sheet, std::size_t column, Missing missing)
      : sheet_(sheet), column_(column), missing_(missing) {
    for (const Record& row : sheet.rows) {
      const bool had_point = notation_.point;
      notation_.observe(cell(row));
      if (!notation_.point || !notation_.comma) continue;
      fail("{}: {} has a decimal {}, unlike the numbers above it: use one kind", place(row), quote_cell(cell(row)),
           had_point ? "comma" : "point");
    }
  }

  template <Element T>
  Tensor read() const {
    Tensor result = allocate(dtype_of<T>, {std::ssize(sheet_.rows)});
    T* out = elements<T>(result);
    for (const Record& row : sheet_.rows) *out++ = within([&] { return place(row); }, [&] { return value<T>(row); });
    return result;
  }

 private:
  std::string_view cell(const Record& row) const { return sheet_.records.cell(row, column_); }

  std::string place(const Record& row) const {
    return text("{}: line {}, column {}", sheet_.file, row.line, quote_cell(sheet_.names[column_]));
  }

  // A cell like 1,234 is ambiguous. Its decimal mark is taken from the rest of its column, or else from the other
  // columns, or else is a comma in files with semicolons and a point in others. It is read as 1234 only if its own
  // column shows digit grouping.
  char mark_for(std::string_view cell) const {
    const char written = ambiguous_mark(cell);
    if (!written || notation_.grouped) return notation_.comma ? ',' : '.';
    const char convention = sheet_.separator == ';' ? ',' : '.';
    const char expected = notation_.mark()         ? notation_.mark()
                          : sheet_.notation.mark() ? sheet_.notation.mark()
                                                   : convention;
    if (written == expected) return written;
    std::string thousands(cell);
    std::erase(thousands, written);
    fail("{} is ambiguous: write {} if that is meant, or {}0 if the {} is a decimal mark", quote_cell(cell), thousands,
         cell, written == ',' ? "comma" : "point");
  }

  template <Element T>
  T value(const Record& row) const {
    const std::string_view cell = this->cell(row);
    if (const std::optional<Numeral> numeral = read_numeral(cell, mark_for(cell))) return parse<T>(numeral->plain);
    if (same_word(cell, "true") || same_word(cell, "false")) return same_word(cell, "true");
    if (!is_missing(cell)) fail("{} is not a number", quote_cell(cell));
    if (missing_ == Missing::nan && is_float(dtype_of<T>)) return std::numeric_limits<T>::quiet_NaN();
    if (row.extent == 0 && row.line_start != LineStart::quote) {
      fail("the value is missing: in a single column, an empty line is an empty cell. Remove it if it is only spacing");
    }
    fail("the value is missing{}", cell.empty() ? "" : text(" ({})", quote_cell(cell)));
  }

  const Sheet& sheet_;
  std::size_t column_;
  Missing missing_;
  Notation notation_;
};

std::shared_ptr<const Sheet> sheet_from(const std::string& file, std::string bytes) {
  return within(file, [&] { return std::make_shared<const Sheet>(read_sheet(file, as_utf8(std::move(bytes)))); });
}

}  // namespace

Table Table::load(const std::filesystem::path& path) { return Table(sheet_from(path.string(), read_file(path))); }

Table Table::from_csv(std::string_view bytes, std::string_view name) {
  return Table(sheet_from(std::string(name), std::string(bytes)));
}

std::vector<std::string> Table::names() const {
  std::vector<std::string> names = sheet_->names;
  std::erase(names, "");
  return names;
}

std::int64_t Table::rows() const { return std::ssize(sheet_->rows); }

const std::vector<std::string>& Table::notices() const { return sheet_->notices; }

bool Table::has(std::string_view name) const { return !columns_named(*sheet_, name).empty(); }

Tensor Table::column(std::string_view name, DType dtype, Missing missing) const {
  const ColumnReader reader(*sheet_, find_column(*sheet_, name), missing);
  return detail::visit(dtype, [&]<class T>(T) { return reader.read<T>(); });
}

std::int64_t Table::line_of(std::int64_t row) const {
  if (row < 0 || row >= rows()) fail("{}: there is no row {}, only {} rows", sheet_->file, row, rows());
  return sheet_->rows[row].line;
}

}  // namespace spool
