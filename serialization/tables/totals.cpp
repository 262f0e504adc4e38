// Labels alone cannot identify a row of totals: "Total" may be a company's name, and other languages use other words.
// So the evidence is the odds against the row's numbers matching the other rows by chance, weighted by how unusual its
// labels are. The column 1, 2, 3 thus counts as data, although 1 + 2 = 3.
#include "tables/totals.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/text.hpp"
#include "tables/column_sums.hpp"
#include "tables/profile.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kNoTotals = "# no totals";

// Below the first threshold a row is data, and from the second on it is left out. In between, the file is refused.
constexpr double kMinSuspectOdds = 10;
constexpr double kMinCertainOdds = 1000;

enum class Statistic { sum, mean };

// By Statistic and Anomaly. Data often lies near its mean, so a mean needs more support from its label than a sum does.
constexpr double kLabelWeights[2][3] = {{0.01, 1, 100}, {0, 0.005, 5}};
// Totals may have a ratio or an index beside their sums, so a column that does not match only weakens the evidence.
constexpr double kMismatchWeight = 0.25;
// Totals are seldom put first, and a table in falling order often starts with a large row.
constexpr double kFirstRowWeight = 0.1;

// These bound the work on a large table.
constexpr std::size_t kComparedColumns = 32;
constexpr std::size_t kFooterRows = 4;
constexpr std::size_t kMaxGroupRows = 10'000;

// The odds from several cells together.
class JointOdds {
 public:
  void add(double odds) {
    if (odds == 0) product_ *= kMismatchWeight;
    // Columns that are multiples of one another match together and have equal odds, so they count once.
    const auto is_same = [&](double other) { return std::abs(other - odds) <= 1e-6 * odds; };
    if (!(odds > 1) || counted_.size() == kComparedColumns || std::any_of(counted_.begin(), counted_.end(), is_same))
      return;
    counted_.push_back(odds);
    product_ *= odds;
  }
  /// Zero unless at least one match is informative.
  double value() const { return counted_.empty() ? 0 : product_; }

 private:
  std::vector<double> counted_;
  double product_ = 1;
};

// The evidence that some rows summarise the others.
struct Summary {
  /// In the order of the file.
  std::vector<std::size_t> rows;
  std::string_view holds;
  double evidence = 0;
  Anomaly anomaly = Anomaly::none;
};

class TotalsFinder {
 public:
  explicit TotalsFinder(const Sheet& sheet)
      : sheet_(sheet),
        rows_(sheet.rows),
        width_(std::min(sheet.names.size(), kComparedColumns)),
        mark_(sheet.notation.mark()    ? sheet.notation.mark()
              : sheet.separator == ';' ? ','
                                       : '.') {
    const std::vector<ColumnProfile> profiles = profile_columns(sheet.records, rows_, width_);
    for (std::size_t column = 0; column < width_; ++column) {
      if (profiles[column].is_numeric()) numeric_.push_back(column);
    }
  }

  /// The likeliest summary. Its evidence may be next to none.
  Summary find() const {
    const std::size_t count = rows_.size(), footer = std::max(count, kFooterRows + 2) - kFooterRows;
    TableSums without_first(numeric_.size());
    for (std::size_t row = 1; row < footer; ++row) add(without_first, row);
    std::vector<TableSums> above;  // For each row of the footer.
    for (std::size_t row = footer; row < count; ++row) {
      add(above.emplace_back(without_first), 0);
      add(without_first, row);
    }

    Summary best;
    const auto consider = [&](Summary other) {
      if (other.evidence > best.evidence) best = std::move(other);
    };
    for (const Statistic statistic : {Statistic::sum, Statistic::mean})
      consider(weigh_row(count - 1, statistic, above.back(), rows_.first(count - 1)));
    if (best.evidence < kMinSuspectOdds && above.size() > 1) consider(sum_and_mean(above[above.size() - 2]));
    consider(subtotals(count));
    consider(subtotals(count - 1));
    Summary first = weigh_row(0, Statistic::sum, without_first, rows_.subspan(1));
    first.evidence *= kFirstRowWeight;
    consider(std::move(first));
    for (std::size_t row = footer; row + 1 < count && best.evidence < kMinSuspectOdds; ++row)
      refuse_rows_below(row, above[row - footer]);
    return best;
  }

 private:
  /// One for each numeric column.
  using TableSums = std::vector<ColumnSums>;

  std::optional<Decimal> number(std::size_t row, std::size_t i) const {
    return read_decimal(sheet_.records.cell(rows_[row], numeric_[i]), mark_);
  }

  void add(TableSums& sums, std::size_t row) const {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (const std::optional<Decimal> cell = number(row, i)) sums[i].add(*cell);
    }
  }

  void compare(JointOdds& odds, std::size_t row, Statistic statistic, const TableSums& sums) const {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (const std::optional<Decimal> cell = number(row, i)) {
        odds.add(statistic == Statistic::sum ? sums[i].odds_of_sum(*cell) : sums[i].odds_of_mean(*cell));
      }
    }
  }

  Anomaly anomaly_of(std::size_t row, const std::vector<ColumnProfile>& profiles) const {
    Anomaly anomaly = Anomaly::none;
    for (std::size_t column = 0; column < width_; ++column) {
      anomaly = std::max(anomaly, profiles[column].anomaly_of(sheet_.records.cell(rows_[row], column)));
    }
    return anomaly;
  }

  static double label_weight(Statistic statistic, Anomaly anomaly) {
    return kLabelWeights[static_cast<int>(statistic)][static_cast<int>(anomaly)];
  }

  Summary weigh_row(std::size_t row, Statistic statistic, const TableSums& sums, std::span<const Record> data) const {
    JointOdds odds;
    compare(odds, row, statistic, sums);
    if (odds.value() == 0) return {};
    const Anomaly anomaly = anomaly_of(row, profile_columns(sheet_.records, data, width_));
    return {{row},
            statistic == Statistic::sum ? "the sums" : "the means",
            odds.value() * label_weight(statistic, anomaly),
            anomaly};
  }

  // Tests the last two rows as a sum and a mean, in either order. If both match, the stronger evidence counts for both.
  Summary sum_and_mean(const TableSums& sums) const {
    const std::size_t upper = rows_.size() - 2, lower = upper + 1;
    for (const bool sum_first : {true, false}) {
      const Summary sum = weigh_row(sum_first ? upper : lower, Statistic::sum, sums, rows_.first(upper));
      const Summary mean = weigh_row(sum_first ? lower : upper, Statistic::mean, sums, rows_.first(upper));
      if (sum.evidence == 0 || mean.evidence == 0) continue;
      return {{upper, lower},
              "the sums and the means",
              std::max(sum.evidence, mean.evidence),
              std::min(sum.anomaly, mean.anomaly)};
    }
    return {};
  }

  // Whether most of a row's numbers are exactly these sums. Zeros match too easily to count.
  bool is_sum_of(std::size_t row, const TableSums& sums) const {
    int balance = 0;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      if (const std::optional<Decimal> cell = number(row, i))
        balance += !sums[i].sums_to(*cell) ? -1 : cell->value != 0 ? 1 : 0;
    }
    return balance > 0;
  }

  // The rows before `end`, if they all divide into groups that end in their sums. A row at `end` must be the grand
  // total.
  Summary subtotals(std::size_t end) const {
    Summary summary{{}, "the sums of groups"};
    JointOdds odds;
    TableSums all(numeric_.size());
    std::vector<Record> data;
    for (std::size_t row = end; row > 0;) {
      const std::size_t total = --row;
      TableSums group(numeric_.size());
      do {
        if (row == 0 || total - row == kMaxGroupRows) return {};
        add(group, --row);
        add(all, row);
        if (data.size() < kSampleSize) data.push_back(rows_[row]);
      } while (!is_sum_of(total, group));
      compare(odds, total, Statistic::sum, group);
      summary.rows.push_back(total);
    }
    if (summary.rows.size() < 2) return {};
    std::reverse(summary.rows.begin(), summary.rows.end());
    if (end < rows_.size()) {
      if (!is_sum_of(end, all)) return {};
      compare(odds, end, Statistic::sum, all);
      summary.rows.push_back(end);
    }
    const std::vector<ColumnProfile> profiles = profile_columns(sheet_.records, data, width_);
    summary.anomaly = Anomaly::outlier;
    for (const std::size_t row : summary.rows) summary.anomaly = std::min(summary.anomaly, anomaly_of(row, profiles));
    summary.evidence = odds.value() * label_weight(Statistic::sum, summary.anomaly);
    return summary;
  }

  // Refuses a summary that is followed by more lines, because those could be statistics, notes or data.
  void refuse_rows_below(std::size_t row, const TableSums& sums) const {
    for (const Statistic statistic : {Statistic::sum, Statistic::mean}) {
      const Summary summary = weigh_row(row, statistic, sums, rows_.first(row));
      if (summary.evidence < kMinCertainOdds || summary.anomaly == Anomaly::none) continue;
      fail(
          "line {} holds {} of the rows above, like a summary, and more lines follow: remove those that are not data, "
          "or add the line \"{}\" if all are",
          rows_[row].line, summary.holds, kNoTotals);
    }
  }

  const Sheet& sheet_;
  std::span<const Record> rows_;
  std::size_t width_;
  char mark_;
  std::vector<std::size_t> numeric_;
};

bool declares_no_totals(std::string_view source) {
  for (std::size_t at = source.find(kNoTotals); at != std::string_view::npos; at = source.find(kNoTotals, at + 1)) {
    if (at == 0 || source[at - 1] == '\n' || source[at - 1] == '\r') return true;
  }
  return false;
}

}  // namespace

void remove_totals(Sheet& sheet, std::string_view source) {
  if (sheet.rows.size() < 3 || declares_no_totals(source)) return;
  const Summary summary = TotalsFinder(sheet).find();
  if (summary.evidence < kMinSuspectOdds) return;
  std::vector<std::int64_t> lines;
  for (const std::size_t row : summary.rows) lines.push_back(sheet.rows[row].line);
  // A row that has no label of its own could be data, whatever the odds.
  if (summary.evidence < kMinCertainOdds || summary.anomaly == Anomaly::none) {
    fail("line {}{} {} of the other rows, like a summary: remove {}, or add the line \"{}\" if every row is data",
         lines[0], lines.size() == 1 ? " holds" : text(" and {} more hold", lines.size() - 1), summary.holds,
         lines.size() == 1 ? "it" : "them", kNoTotals);
  }
  std::erase_if(sheet.rows,
                [&](const Record& row) { return std::binary_search(lines.begin(), lines.end(), row.line); });
  sheet.note_left_out(
      lines, text("holding {} of the other rows. If every row is data, add the line \"{}\"", summary.holds, kNoTotals));
}

}  // namespace spool::detail
