// What the examples that train for a number of steps share.
#pragma once

#include <charconv>
#include <chrono>
#include <spool/format.hpp>
#include <string_view>

inline std::int64_t positive_number(std::string_view what, std::string_view text) {
  std::int64_t number = 0;
  const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
  if (end != text.end() || number < 1) {
    throw spool::Error(fmt::format("{} must be a whole number above 0, but is \"{}\"", what, text));
  }
  return number;
}

/// Prints the mean loss of each tenth of a run.
class LossReport {
 public:
  explicit LossReport(std::int64_t steps) : steps_(steps) {}

  void add(double loss) {
    total_ += loss;
    ++done_;
    if (done_ * 10 / steps_ == reported_ * 10 / steps_) return;
    latest_ = total_ / (done_ - reported_);
    if (reported_ == 0) first_ = latest_;
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began_;
    fmt::print("step {}/{}  loss {:.3f}  {:.1f} s\n", done_, steps_, latest_, took.count());
    std::fflush(stdout);
    total_ = 0;
    reported_ = done_;
  }

  /// Throws unless the last tenth was clearly better than the first.
  void expect_fall() const {
    if (!(latest_ < 0.9 * first_)) throw spool::Error("the loss fell by less than a tenth: try more steps");
  }

 private:
  std::int64_t steps_;
  std::int64_t done_ = 0;
  std::int64_t reported_ = 0;
  double total_ = 0;
  double first_ = 0;
  double latest_ = 0;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};
