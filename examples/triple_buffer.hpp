#pragma once

#include <array>
#include <atomic>

/// Hands the newest value from one thread to another, and neither ever waits. The writer owns one slot and the
/// reader another, and each trades its own for the third.
template <class T>
class TripleBuffer {
 public:
  /// Calls `make` once for each slot.
  template <class Make>
  explicit TripleBuffer(const Make& make) : slots_{make(), make(), make()} {}

  /// For the writer: the slot to fill before publish().
  T& draft() { return slots_[writing_]; }
  void publish() { writing_ = spare_.exchange(writing_ | kFresh, std::memory_order_acq_rel) & ~kFresh; }

  /// For the reader: the last value published. It stays as it is until the next call.
  const T& latest() {
    if (spare_.load(std::memory_order_relaxed) & kFresh) {
      reading_ = spare_.exchange(reading_, std::memory_order_acq_rel) & ~kFresh;
    }
    return slots_[reading_];
  }

 private:
  /// Set on the spare's index while the reader has not seen that slot.
  static constexpr unsigned kFresh = 4;

  std::array<T, 3> slots_;
  unsigned writing_ = 0;
  unsigned reading_ = 1;
  std::atomic<unsigned> spare_ = 2;
};
