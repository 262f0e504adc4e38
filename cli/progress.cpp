#include "progress.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace spool::cli {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kBetweenDrawings{0.1};
constexpr Seconds kBetweenLines{5};

bool is_terminal(std::FILE* stream) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(stream)) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int columns_of(std::FILE* stream) {
  constexpr int kUsual = 80;
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kUsual;
}

std::string duration_text(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  const double minutes = std::floor(seconds / 60);
  if (minutes < 60) return fmt::format("{:.0f} min {:02.0f} s", minutes, std::floor(std::fmod(seconds, 60)));
  return fmt::format("{:.0f} h {:02.0f} min", std::floor(minutes / 60), std::fmod(minutes, 60));
}

// Progress that cannot be shown is no reason to stop the work.
void put(std::FILE* stream, const std::string& text) {
  std::fputs(text.c_str(), stream);
  std::fflush(stream);
}

}  // namespace

Progress::Progress(std::string label, std::int64_t total, std::FILE* stream)
    : label_(std::move(label)), total_(total), stream_(stream), terminal_(is_terminal(stream)) {}

Progress::~Progress() { erase(); }

void Progress::update(std::int64_t done, double loss) {
  const Mark mark{Clock::now(), done, loss};
  last_ = mark;
  if (!first_) first_ = mark;
  const bool due = terminal_ ? !drawn_ || mark.time - shown_ >= kBetweenDrawings : mark.time - shown_ >= kBetweenLines;
  if (!due) return;
  shown_ = mark.time;
  std::string line = figures(mark);
  if (speed(mark) > 0 && done < total_) line += fmt::format("  {} left", duration_text((total_ - done) / speed(mark)));
  if (terminal_) return draw(line, total_ > 0 ? std::clamp(static_cast<double>(done) / total_, 0.0, 1.0) : 0);
  put(stream_, fmt::format("{}  {}\n", label_, line));
}

void Progress::finish() {
  erase();
  if (!last_) return;
  const Seconds taken = Clock::now() - began_;
  put(stream_, fmt::format("{}  {}  in {}\n", label_, figures(*last_), duration_text(taken.count())));
  last_.reset();
}

// Counted from the first update, which leaves out compiling, and the steps of the run that this one resumes.
double Progress::speed(const Mark& mark) const {
  const Seconds elapsed = mark.time - first_->time;
  return elapsed.count() > 0 ? (mark.done - first_->done) / elapsed.count() : 0;
}

std::string Progress::figures(const Mark& mark) const {
  std::string line = fmt::format("{}/{}  loss {:.5g}", mark.done, total_, mark.loss);
  if (speed(mark) > 0) line += fmt::format("  {:.{}f}/s", speed(mark), speed(mark) < 10 ? 2 : 0);
  return line;
}

void Progress::draw(const std::string& figures, double fraction) {
  // The bar's width depends on the terminal's alone, so that it does not jitter as the figures change.
  constexpr int kRoomForFigures = 58;
  constexpr int kMaxWidth = 40;
  constexpr int kNarrowest = 5;
  const int columns = columns_of(stream_);
  const int width = std::clamp(columns - static_cast<int>(label_.size()) - kRoomForFigures, kNarrowest, kMaxWidth);
  const auto filled = static_cast<int>(fraction * width);
  const std::string line =
      fmt::format("{}  [{}{}] {}", label_, std::string(filled, '#'), std::string(width - filled, '.'), figures);
  // A line that wrapped could not be drawn over.
  put(stream_, '\r' + line.substr(0, columns - 1) + "\033[K");
  drawn_ = true;
}

void Progress::erase() {
  if (drawn_) std::fputs("\r\033[K", stream_);
  drawn_ = false;
}

}  // namespace spool::cli
