#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spool/progress.hpp>

#include "runtime/platform.hpp"

namespace spool {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kRedrawInterval{0.1};
constexpr Seconds kLineInterval{5};

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  const double minutes = std::floor(seconds / 60);
  if (minutes < 60) return fmt::format("{:.0f} min {:02.0f} s", minutes, std::floor(std::fmod(seconds, 60)));
  return fmt::format("{:.0f} h {:02.0f} min", std::floor(minutes / 60), std::fmod(minutes, 60));
}

// Errors are ignored: training must go on even if its progress cannot be shown.
void write_flushed(std::FILE* stream, const std::string& text) {
  std::fputs(text.c_str(), stream);
  std::fflush(stream);
}

}  // namespace

ProgressBar::ProgressBar(std::string label, std::int64_t total, std::FILE* stream)
    : label_(std::move(label)), total_(total), stream_(stream), terminal_(detail::terminal_columns(stream) > 0) {}

ProgressBar::~ProgressBar() { erase(); }

void ProgressBar::update(std::int64_t done, double loss) {
  const Sample sample{Clock::now(), done, loss};
  last_ = sample;
  if (!first_) first_ = sample;
  const bool due =
      terminal_ ? drawn_ == 0 || sample.time - shown_ >= kRedrawInterval : sample.time - shown_ >= kLineInterval;
  if (!due) return;
  shown_ = sample.time;
  std::string line = statistics(sample);
  if (speed(sample) > 0 && done < total_)
    line += fmt::format("  {} left", duration_text((total_ - done) / speed(sample)));
  if (terminal_) return draw(line, total_ > 0 ? std::clamp(static_cast<double>(done) / total_, 0.0, 1.0) : 0);
  write_flushed(stream_, fmt::format("{}  {}\n", label_, line));
}

void ProgressBar::finish() {
  erase();
  if (!last_) return;
  const Seconds taken = Clock::now() - began_;
  write_flushed(stream_, fmt::format("{}  {}  in {}\n", label_, statistics(*last_), duration_text(taken.count())));
  last_.reset();
}

// Counted from the first update, which leaves out compiling, and the steps of the run that this one resumes.
double ProgressBar::speed(const Sample& sample) const {
  const Seconds elapsed = sample.time - first_->time;
  return elapsed.count() > 0 ? (sample.done - first_->done) / elapsed.count() : 0;
}

std::string ProgressBar::statistics(const Sample& sample) const {
  std::string line = fmt::format("{}/{}  loss {:.5g}", sample.done, total_, sample.loss);
  if (speed(sample) > 0) line += fmt::format("  {:.{}f}/s", speed(sample), speed(sample) < 10 ? 2 : 0);
  return line;
}

void ProgressBar::draw(const std::string& statistics, double fraction) {
  // The bar's width depends on the terminal's alone, so that it does not jitter as the statistics change.
  constexpr int kStatisticsWidth = 58;
  constexpr int kMaxWidth = 40;
  constexpr int kMinWidth = 5;
  const int columns = std::max(detail::terminal_columns(stream_), 2);
  const int width = std::clamp(columns - static_cast<int>(label_.size()) - kStatisticsWidth, kMinWidth, kMaxWidth);
  const auto filled = static_cast<int>(fraction * width);
  std::string line =
      fmt::format("{}  [{}{}] {}", label_, std::string(filled, '#'), std::string(width - filled, '.'), statistics);
  // Spaces cover the last line, since a Windows console may show escape sequences as text. A line that wrapped could
  // not be drawn over.
  line.resize(std::min<std::size_t>(std::max(line.size(), drawn_), columns - 1), ' ');
  write_flushed(stream_, '\r' + line);
  drawn_ = line.size();
}

void ProgressBar::erase() {
  if (drawn_ > 0) std::fprintf(stream_, "\r%*s\r", static_cast<int>(drawn_), "");
  drawn_ = 0;
}

}  // namespace spool
