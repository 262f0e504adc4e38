// The sum and the mean of a column as it is read, and how unlikely it is that a cell equals one of them by chance.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

namespace spool::detail {

/// A number, and the precision to which it is written.
struct Decimal {
  double value;
  /// Its digits as a whole number. The last of them counts 10 to the `exponent`.
  std::int64_t digits;
  int exponent;
};

/// `mark` is the decimal mark to try first.
std::optional<Decimal> read_decimal(std::string_view cell, char mark);

/// Running statistics of a column. The odds_of functions give the odds against a match being a coincidence, which is
/// roughly the number of other values that a data row could have had. They give 1 for an uninformative match, as among
/// zeros, and 0 for no match.
class ColumnSums {
 public:
  void add(const Decimal& number);

  bool sums_to(const Decimal& number) const;
  /// This also allows for a total that was taken before its terms were rounded.
  double odds_of_sum(const Decimal& number) const;
  double odds_of_mean(const Decimal& number) const;

 private:
  /// The least difference that the numbers can show.
  double resolution() const;

  std::int64_t count_ = 0;
  std::int64_t nonzero_ = 0;
  double sum_ = 0;
  double magnitude_ = 0;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  /// Every number is a multiple of step_ times 10 to the exponent_.
  std::int64_t step_ = 0;
  int exponent_ = 0;
};

}  // namespace spool::detail
