#include "tables/column_sums.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "tables/numerals.hpp"
#include "text/numbers.hpp"

namespace spool::detail {
namespace {

// What adding in doubles and in floats can lose, as a part of the terms' magnitude.
constexpr double kDoubleError = 1e-12;
constexpr double kFloatError = 1e-6;
// Another digit fits after a whole number below this.
constexpr std::int64_t kRoomForDigit = 100'000'000'000'000'000;

double power_of_ten(int exponent) { return std::pow(10.0, exponent); }

std::int64_t with_zeros(std::int64_t digits, int zeros) {
  for (; zeros > 0 && digits != 0 && digits < kRoomForDigit; --zeros) digits *= 10;
  return digits;
}

}  // namespace

std::optional<Decimal> read_decimal(std::string_view cell, char mark) {
  constexpr int kMaxExponent = 1000;
  std::optional<Numeral> numeral = read_numeral(cell, mark);
  if (!numeral) numeral = read_numeral(cell, mark == '.' ? ',' : '.');
  if (!numeral) return {};
  const char *next = numeral->plain.data(), *const end = next + numeral->plain.size();
  const std::optional<double> value = read_double(numeral->plain);
  if (!value) return {};
  Decimal number{};
  number.value = *value;
  for (bool in_fraction = false; next != end && *next != 'e'; ++next) {
    in_fraction |= *next == '.';
    if (*next == '.' || *next == '-') continue;
    const bool fits = number.digits < kRoomForDigit;
    if (fits) number.digits = number.digits * 10 + (*next - '0');
    number.exponent += (fits ? 0 : 1) - (in_fraction ? 1 : 0);
  }
  int written = 0;
  if (next != end) std::from_chars(next + 1, end, written);
  number.exponent += std::clamp(written, -kMaxExponent, kMaxExponent);
  return number;
}

void ColumnSums::add(const Decimal& number) {
  ++count_;
  sum_ += number.value;
  magnitude_ += std::abs(number.value);
  low_ = std::min(low_, number.value);
  high_ = std::max(high_, number.value);
  if (number.digits == 0) return;
  const int finest = nonzero_++ == 0 ? number.exponent : std::min(exponent_, number.exponent);
  if (step_ != 1 || finest != exponent_) {
    step_ = std::gcd(with_zeros(step_, exponent_ - finest), with_zeros(number.digits, number.exponent - finest));
  }
  exponent_ = finest;
}

double ColumnSums::resolution() const {
  return std::max(static_cast<double>(step_) * power_of_ten(exponent_), kDoubleError * magnitude_);
}

bool ColumnSums::sums_to(const Decimal& number) const {
  return std::isfinite(magnitude_) && std::abs(number.value - sum_) <= kDoubleError * magnitude_;
}

double ColumnSums::odds_of_sum(const Decimal& number) const {
  // Few totals are off by rounding, so such a match counts for less.
  constexpr double kRoundedShare = 1.0 / 30;
  if (nonzero_ < 2) return sums_to(number) ? 1 : 0;
  // The further the sum exceeds its largest term, the less likely a data row is to be that large.
  const double size = std::abs(sum_), growth = size / std::max(std::abs(low_), std::abs(high_));
  if (sums_to(number)) return std::max(1.0, size / resolution() * growth);
  // The rounding errors of n terms add up to a standard deviation of 0.29 √n in the last place.
  const double slack = 0.75 * std::sqrt(nonzero_) * power_of_ten(exponent_) + 0.5 * power_of_ten(number.exponent) +
                       kFloatError * magnitude_;
  return std::abs(number.value - sum_) <= slack ? std::max(1.0, size / (2 * slack) * growth * kRoundedShare) : 0;
}

double ColumnSums::odds_of_mean(const Decimal& number) const {
  // A row of data seldom has more decimals than all the others.
  constexpr double kOddsOfMoreDecimals = 100;
  if (count_ < 2 || nonzero_ == 0) return number.value == 0 ? 1 : 0;
  const double mean = sum_ / static_cast<double>(count_), error = std::abs(number.value - mean);
  ColumnSums with_number = *this;
  with_number.add(number);
  const bool exact = error <= kDoubleError * std::abs(mean);
  const double width =
      exact ? with_number.resolution() : power_of_ten(number.exponent) + 2 * kFloatError * std::abs(mean);
  if (!(error <= width / 2)) return 0;
  return ((high_ - low_) / width + 1) * (with_number.exponent_ < exponent_ ? kOddsOfMoreDecimals : 1);
}

}  // namespace spool::detail
