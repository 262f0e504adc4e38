#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <thread>

#include "engine/expect.hpp"
#include "runtime/parallel.hpp"
#include "support/sanitizers.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Vars large_work() {
  const Var a = noise(1, {300, 300});
  return {matmul(a, a), sum(exp(a), 0), sum(a * a), softmax(a)};
}

class Threads {
 public:
  explicit Threads(int count) { set_threads(count); }
  ~Threads() { set_threads(1); }
};

}  // namespace

#ifdef __linux__
TEST_CASE("no thread starts until the host asks") {
#ifdef SPOOL_UNDER_QEMU
  constexpr int kEmulatorThreads = 1;
#else
  constexpr int kEmulatorThreads = 0;
#endif
  const auto running = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) - kEmulatorThreads;
  };
  large_work();
  CHECK(threads() == 1);
  CHECK(running() == 1);
  const Threads pool(3);
  CHECK(running() >= 3);
}
#endif

TEST_CASE("the pool runs each task once, for several threads at a time") {
  const Threads pool(3);
  std::atomic<int> wrong{0};
  const auto caller = [&] {
    for (int round = 0; round < 200; ++round) {
      std::vector<int> runs(2 + round % 7);
      detail::parallel_for(static_cast<int>(runs.size()), [&](int task) { ++runs[task]; });
      if (runs != std::vector<int>(runs.size(), 1)) ++wrong;
    }
  };
  std::thread other(caller);
  caller();
  other.join();
  CHECK(wrong == 0);
  CHECK(detail::task_count(100, 100) == 1);
  CHECK(detail::task_count(100'000'000, 100) == 3);
}

TEST_CASE("threads change only rounding, and repeat bit for bit") {
  const Vars alone = large_work();
  const Threads pool(3);
  CHECK(all_near(large_work(), alone));
  CHECK(all_near(large_work(), large_work(), 0));
  CHECK_REFUSES(set_threads(0), "set_threads", "0");
}

TEST_CASE("worker threads round as their caller does") {
  const Threads pool(2);
  const auto caller = std::this_thread::get_id();
  for (const int mode : {FE_UPWARD, FE_TONEAREST, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::atomic<int> workers_mode{-1};
    detail::parallel_for(2, [&](int) {
      if (std::this_thread::get_id() != caller) workers_mode = std::fegetround();
      while (workers_mode == -1) std::this_thread::yield();
    });
    CHECK(workers_mode == mode);
  }
}

#ifdef __x86_64__
TEST_CASE("worker threads flush to zero as their caller does") {
  const Threads pool(3);
  const Var tiny = full({1 << 20}, 1e-30);
  const unsigned before = __builtin_ia32_stmxcsr();
  constexpr unsigned kFlushToZero = 0x8000;
  __builtin_ia32_ldmxcsr(before | kFlushToZero);
  const Var flushed = tiny * 1e-10;
  __builtin_ia32_ldmxcsr(before);
  CHECK(sum(cast(flushed > 0, int64)).item() == 0);
  CHECK(sum(cast(tiny * 1e-10 > 0, int64)).item() == 1 << 20);
}
#endif

// The sanitizers and qemu cannot follow a fork of several threads.
#if !defined(SPOOL_UNDER_QEMU) && !defined(_WIN32)
TEST_CASE("a forked child computes, starts workers of its own and exits" * doctest::skip(SPOOL_SANITIZER_HEAP)) {
  const Threads pool(3);
  const Vars expected = large_work();
  for (const bool restarts : {false, true}) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      if (restarts) set_threads(3);
      std::exit(all_near(large_work(), expected, 0) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
}
#endif
