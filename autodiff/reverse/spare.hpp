#pragma once

#include "runtime/allocation.hpp"

namespace spool::detail {

/// A T that is cached for this thread, so that a loop which makes a tape in each step reuses the previous tape's
/// arrays. Null once the thread is ending.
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
