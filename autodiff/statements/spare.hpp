#pragma once

#include "runtime/allocation.hpp"
#include "runtime/thread_object.hpp"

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
  return &thread_object<Holder>().held;
}

/// An array that starts as the thread's spare one, with whatever that holds, and takes its place afterwards.
template <class T>
class SpareArray : public AllocatedVector<T> {
 public:
  SpareArray() {
    if (auto* held = spare<AllocatedVector<T>>()) this->swap(*held);
  }
  SpareArray(const SpareArray&) = delete;
  SpareArray& operator=(const SpareArray&) = delete;
  ~SpareArray() {
    auto* held = spare<AllocatedVector<T>>();
    if (held && held->capacity() < this->capacity()) this->swap(*held);
  }
};

}  // namespace spool::detail
