#pragma once

namespace spool::detail {

/// This thread's spare T: a loop that makes a tape for each step gets the last one's arrays back.
/// Null once the thread is ending.
template <class T>
T* spare() {
  constinit thread_local bool gone = false;
  struct Holder {
    T held;
    ~Holder() { gone = true; }
  };
  if (gone) return nullptr;
  thread_local Holder holder;
  return &holder.held;
}

}  // namespace spool::detail
