// A progress bar for training loops, with the loss, the speed and the time left.
#pragma once

#include <spool/detail/compiler.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

SPOOL_API_BEGIN
namespace spool {

/// On a terminal, a bar that is redrawn in place. Elsewhere, a plain line every few seconds.
class ProgressBar {
 public:
  /// `stream` is usually stderr. It must stay open while the bar lives.
  ProgressBar(std::string label, std::int64_t total, std::FILE* stream);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases an unfinished bar, so that an error message starts on a clean line.
  ~ProgressBar();

  /// Cheap enough to call at every step. The first `done` need not be near 0, as when a run resumes.
  void update(std::int64_t done, double loss);
  /// Leaves one plain line with the last state and the time taken.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;
  struct Sample {
    Clock::time_point time;
    std::int64_t done;
    double loss;
  };

  std::string statistics(const Sample& sample) const;
  double speed(const Sample& sample) const;
  void draw(const std::string& statistics, double fraction);
  void erase();

  std::string label_;
  std::int64_t total_;
  std::FILE* stream_;
  bool terminal_;
  /// The length of the bar on the screen, or 0 if there is none.
  std::size_t drawn_ = 0;
  Clock::time_point began_ = Clock::now();
  Clock::time_point shown_ = began_;
  std::optional<Sample> first_;
  std::optional<Sample> last_;
};

}  // namespace spool
SPOOL_API_END
