// How far a long job has come, on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

namespace spool::cli {

/// On a terminal, a bar that is redrawn in place. Elsewhere, a plain line every few seconds.
class Progress {
 public:
  Progress(std::string label, std::int64_t total, std::FILE* stream = stderr);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases an unfinished bar, so that an error message starts on a clean line.
  ~Progress();

  /// Cheap enough to call at every step. The first `done` need not be near 0, as when a run resumes.
  void update(std::int64_t done, double loss);
  /// Leaves one plain line with the last state and the time taken.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;
  struct Mark {
    Clock::time_point time;
    std::int64_t done;
    double loss;
  };

  std::string figures(const Mark& mark) const;
  double speed(const Mark& mark) const;
  void draw(const std::string& figures, double fraction);
  void erase();

  std::string label_;
  std::int64_t total_;
  std::FILE* stream_;
  bool terminal_;
  bool drawn_ = false;
  Clock::time_point began_ = Clock::now();
  Clock::time_point shown_ = began_;
  std::optional<Mark> first_;
  std::optional<Mark> last_;
};

}  // namespace spool::cli
