#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

/// A bar on standard error that erases itself. It draws nothing unless that is a terminal, so logs stay plain.
class ProgressBar {
 public:
  ProgressBar(std::string label, std::size_t total) : label_(std::move(label)), total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (visible_) std::fputs("\r\033[K", stderr);
  }

  void show(std::size_t done) {
    const std::size_t filled = done * kWidth / total_;
    if (!visible_ || filled == filled_) return;
    filled_ = filled;
    const std::string bar = std::string(filled, '#') + std::string(kWidth - filled, '.');
    std::fprintf(stderr, "\r%s  [%s] %zu/%zu", label_.c_str(), bar.c_str(), done, total_);
  }

 private:
  static constexpr std::size_t kWidth = 40;

  std::string label_;
  std::size_t total_;
  std::size_t filled_ = 0;
  bool visible_ = isatty(STDERR_FILENO) != 0;
};
