// A key is an integer by which a trivially copyable value, such as a Real, refers to something that an interpreter
// holds.
//
// KeyRange are never reused, so a key whose interpreter has ended, or is on another thread, matches nothing. A Real has
// no room for a ThreadMark, so all the keys in a range share one, which is kept after the range ends.
#pragma once

#include <spool/var.hpp>

#include "dispatch/provenance.hpp"

namespace spool::detail {

/// A range of consecutive keys. No key is zero, and none uses the top three bits.
class KeyRange {
 public:
  static constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 32;

  KeyRange();
  KeyRange(const KeyRange&) = delete;
  KeyRange& operator=(const KeyRange&) = delete;

  std::uint64_t first() const { return first_; }
  /// Ends the range. The thread's next range can start at the first unused key.
  void release(std::uint64_t used) const noexcept;
  /// Whether the key is in an open range of another thread.
  static bool is_live_elsewhere(std::uint64_t key);

  const ThreadMark& mark() const { return mark_; }
  void add_mark(const ThreadMark& mark);
  /// The mark of the range that the key is in, which must have one. If that range ended long ago, the result is merged
  /// from many marks, so its times may be later than the true ones.
  static ThreadMark mark_of(std::uint64_t key);
  /// A key that refers to no value, and only carries `mark`.
  static std::uint64_t with_mark(const ThreadMark& mark);

  struct LiveRange;

 private:
  LiveRange* live_;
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
  KeyRange& keys() { return keys_; }

 private:
  KeyRange keys_;
  Vars vars_;
};

}  // namespace spool::detail
