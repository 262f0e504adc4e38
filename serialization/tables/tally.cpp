#include "tables/tally.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "tables/numerals.hpp"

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

std::optional<Figure> read_figure(std::string_view cell, char mark) {
  constexpr int kMaxExponent = 1000;
  std::optional<Numeral> numeral = read_numeral(cell, mark);
  if (!numeral) numeral = read_numeral(cell, mark == '.' ? ',' : '.');
  if (!numeral) return {};
  const char *next = numeral->plain.data(), *const end = next + numeral->plain.size();
  Figure figure{};
  if (std::from_chars(next, end, figure.value).ec != std::errc()) return {};
  for (bool in_fraction = false; next != end && *next != 'e'; ++next) {
    in_fraction |= *next == '.';
    if (*next == '.' || *next == '-') continue;
    const bool fits = figure.digits < kRoomForDigit;
    if (fits) figure.digits = figure.digits * 10 + (*next - '0');
    figure.exponent += (fits ? 0 : 1) - (in_fraction ? 1 : 0);
  }
  int written = 0;
  if (next != end) std::from_chars(next + 1, end, written);
  figure.exponent += std::clamp(written, -kMaxExponent, kMaxExponent);
  return figure;
}

void Tally::add(const Figure& figure) {
  ++count_;
  sum_ += figure.value;
  magnitude_ += std::abs(figure.value);
  low_ = std::min(low_, figure.value);
  high_ = std::max(high_, figure.value);
  if (figure.digits == 0) return;
  const int finest = nonzero_++ == 0 ? figure.exponent : std::min(exponent_, figure.exponent);
  if (step_ != 1 || finest != exponent_) {
    step_ = std::gcd(with_zeros(step_, exponent_ - finest), with_zeros(figure.digits, figure.exponent - finest));
  }
  exponent_ = finest;
}

double Tally::resolution() const {
  return std::max(static_cast<double>(step_) * power_of_ten(exponent_), kDoubleError * magnitude_);
}

bool Tally::sums_to(const Figure& figure) const {
  return std::isfinite(magnitude_) && std::abs(figure.value - sum_) <= kDoubleError * magnitude_;
}

double Tally::odds_of_sum(const Figure& figure) const {
  // Few totals are off by rounding, so such a match counts for less.
  constexpr double kRoundedShare = 1.0 / 30;
  if (nonzero_ < 2) return sums_to(figure) ? 1 : 0;
  // A row of data is the less likely to be so large, the further the sum has outgrown its terms.
  const double size = std::abs(sum_), growth = size / std::max(std::abs(low_), std::abs(high_));
  if (sums_to(figure)) return std::max(1.0, size / resolution() * growth);
  // The rounding errors of n terms add up to a standard deviation of 0.29 √n in the last place.
  const double slack = 0.75 * std::sqrt(nonzero_) * power_of_ten(exponent_) + 0.5 * power_of_ten(figure.exponent) +
                       kFloatError * magnitude_;
  return std::abs(figure.value - sum_) <= slack ? std::max(1.0, size / (2 * slack) * growth * kRoundedShare) : 0;
}

double Tally::odds_of_mean(const Figure& figure) const {
  // A row of data seldom has more decimals than all the others.
  constexpr double kOddsOfMoreDecimals = 100;
  if (count_ < 2 || nonzero_ == 0) return figure.value == 0 ? 1 : 0;
  const double mean = sum_ / static_cast<double>(count_), error = std::abs(figure.value - mean);
  Tally with_figure = *this;
  with_figure.add(figure);
  const bool exact = error <= kDoubleError * std::abs(mean);
  const double width =
      exact ? with_figure.resolution() : power_of_ten(figure.exponent) + 2 * kFloatError * std::abs(mean);
  if (!(error <= width / 2)) return 0;
  return ((high_ - low_) / width + 1) * (with_figure.exponent_ < exponent_ ? kOddsOfMoreDecimals : 1);
}

}  // namespace spool::detail
