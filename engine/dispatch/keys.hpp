// Keys let a plain, trivially copied number refer to something that an interpreter holds.
//
// A key is never given out twice, so one whose holder has ended, or is on another thread, simply matches nothing.
// A number has no room for a ThreadMark, so a run of keys has one for all of them, which outlives the run.
#pragma once

#include <spool/var.hpp>

#include "dispatch/provenance.hpp"

namespace spool::detail {

/// A run of consecutive keys. None is zero, and none uses the top three bits.
class Keys {
 public:
  static constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 32;

  Keys();
  Keys(const Keys&) = delete;
  Keys& operator=(const Keys&) = delete;

  std::uint64_t first() const { return first_; }
  /// Ends the run, leaving the keys that it did not use for the thread's next.
  void release(std::uint64_t used) const noexcept;
  /// Whether another thread has a run that holds the key, and has not ended.
  static bool is_live_elsewhere(std::uint64_t key);

  const ThreadMark& mark() const { return mark_; }
  void add_mark(const ThreadMark& mark);
  /// The mark of a marked run that holds or held the key. For one that ended long ago, the times may be later.
  static ThreadMark mark_of(std::uint64_t key);
  /// A key that refers to nothing, and has that mark.
  static std::uint64_t with_mark(const ThreadMark& mark);

  struct LiveRun;

 private:
  LiveRun* live_;
  std::uint64_t first_;
  ThreadMark mark_;
};

/// Vars by key.
class Boxes {
 public:
  ~Boxes() { keys_.release(vars_.size()); }

  std::uint64_t add(Var var);
  /// Null if the key is not one of these.
  const Var* find(std::uint64_t key) const {
    return key - keys_.first() < vars_.size() ? &vars_[key - keys_.first()] : nullptr;
  }
  Keys& keys() { return keys_; }

 private:
  Keys keys_;
  Vars vars_;
};

}  // namespace spool::detail
