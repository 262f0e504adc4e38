// Thread-local objects that have destructors.
#pragma once

#include <cstddef>
#include <new>

namespace spool::detail {

#ifdef __MINGW32__

// MinGW's runtime frees a thread's variables before it runs their destructors, so spool runs those itself, earlier.
struct ThreadEndHook {
  void (*run)();
  ThreadEndHook* older;
};

/// `hook` is thread-local. A thread's hooks run newest first.
void run_at_thread_end(ThreadEndHook& hook);

template <class T>
T& thread_object() {
  alignas(T) constinit thread_local std::byte storage[sizeof(T)] = {};
  constinit thread_local ThreadEndHook hook = {};
  if (!hook.run) {
    new (storage) T;
    hook.run = [] { thread_object<T>().~T(); };
    run_at_thread_end(hook);
  }
  return *std::launder(reinterpret_cast<T*>(storage));
}

#else

/// This thread's T, which is made at the first call and destroyed when the thread ends. Every other thread-local
/// variable in the library is trivially destructible.
template <class T>
T& thread_object() {
  thread_local T object;
  return object;
}

#endif

}  // namespace spool::detail
