#include <io.h>
#include <pthread.h>
#include <windows.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <spool/threads.hpp>
#include <utility>

#include "runtime/platform.hpp"
#include "runtime/thread_object.hpp"

namespace spool {
namespace detail {
namespace {

constinit thread_local ThreadEndHook* newest_hook = nullptr;

// winpthreads runs the destructors of keys in the order in which the keys were made, and the runtime makes the key that
// frees a thread's variables when one is first used. So this key is made before the program's own constructors run. If
// it came later all the same, its destructor would find new variables, with no hooks.
struct ThreadEndKey {
  ThreadEndKey() {
    pthread_key_create(&key, [](void*) {
      while (newest_hook) std::exchange(newest_hook, newest_hook->older)->run();
    });
  }
  ThreadEndKey(const ThreadEndKey&) = delete;
  ThreadEndKey& operator=(const ThreadEndKey&) = delete;
  // The destructor must not outlive a DLL that is unloaded.
  ~ThreadEndKey() { pthread_key_delete(key); }

  pthread_key_t key{};
};
[[gnu::init_priority(101)]] const ThreadEndKey thread_end_key;

}  // namespace

void run_at_thread_end(ThreadEndHook& hook) {
  hook.older = std::exchange(newest_hook, &hook);
  pthread_setspecific(thread_end_key.key, &hook);
}

// Large pages need a privilege that few processes have.
void advise_huge_pages(void*, std::size_t) {}

void after_fork_in_child(void (*)()) {}

// FreeLibrary runs destructors under a lock that a thread needs in order to end, so the DLL must stay until the exit.
void prepare_for_workers() {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<LPCWSTR>(&thread_end_key), &module);
}

// MinGW's std::atomic sleeps on a static condition variable, which is destroyed before the workers are stopped.
void sleep_while_zero(std::atomic<int>& word) {
  int zero = 0;
  WaitOnAddress(&word, &zero, sizeof zero, INFINITE);
}

void wake_all(std::atomic<int>& word) { WakeByAddressAll(&word); }

double reentrant_lgamma(double x) { return std::lgamma(x); }

int terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  auto* const handle = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  return GetConsoleScreenBufferInfo(handle, &screen) ? screen.srWindow.Right - screen.srWindow.Left + 1 : 0;
}

}  // namespace detail

int available_cores() {
  DWORD_PTR allowed = 0, all = 0;
  // A mask covers only one group of up to 64 processors.
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != all) return std::popcount(allowed);
  return std::max(1, static_cast<int>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
}

}  // namespace spool
