#pragma once

#include "runtime/allocation.hpp"

namespace spool::detail {

/// This thread's spare T: a loop that makes a tape for each step gets the last one's arrays back.
/// Null once the thread is ending.
template <class T>
T* spare() {
  constinit thread_local bool gone = false;
  struct Holder final : ThreadCache {
    T held;
    ~Holder() { gone = true; }
    void release() noexcept override { held = T(); }
  };
  if (gone) return nullptr;
  thread_local Holder holder;
  return &holder.held;
}

}  // namespace spool::detail
