#include "runtime/parallel.hpp"

#include <atomic>
#include <chrono>
#include <spool/threads.hpp>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/float_environment.hpp"
#include "runtime/platform.hpp"
#include "runtime/signals.hpp"
#include "runtime/text.hpp"

namespace spool {
namespace detail {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::int64_t kMinTaskCost = 24'000;
// How long an idle worker spins before it sleeps: long enough to span the gaps between a training step's operators.
constexpr std::chrono::microseconds kSpinTime(300);

std::atomic<int> thread_count{1};

// One caller at a time holds the pool. It publishes a job, and everyone claims tasks by counting `unclaimed_` down.
class Pool {
 public:
  using Run = void (*)(const void*, int) noexcept;

  // Stops the workers. The pool stays locked, so any later work runs on the calling thread.
  void close() {
    wait_to_hold();
    stop();
  }

  // Called in the child of a fork, where the workers and whichever thread held the pool do not exist. Their handles
  // must not be joined or destroyed, so they are leaked. Callers run every task themselves until set_threads() starts
  // new workers.
  void forget_workers() {
    std::construct_at(&workers_);
    unclaimed_ = 0;
    held_.clear();
  }

  bool has_workers_for(int count) {
    wait_to_hold();
    const bool has = std::ssize(workers_) + 1 == count && count == thread_count;
    held_.clear(std::memory_order_release);
    return has;
  }

  void resize(int count) {
    wait_to_hold();
    stop();
    try {
      const SignalsBlocked inherited_by_workers;
      while (std::ssize(workers_) + 1 < count) workers_.emplace_back([this] { work(); });
    } catch (const std::system_error& error) {
      reopen();
      fail("set_threads: cannot start {} threads: {}", count, error.what());
    } catch (...) {
      reopen();
      throw;
    }
    reopen();
  }

  bool try_run(int tasks, Run run, const void* body) {
    if (held_.test_and_set(std::memory_order_acquire)) return false;
    run_ = run;
    body_ = body;
    environment_.read_from_thread();
    unfinished_.store(tasks - 1, std::memory_order_relaxed);
    unclaimed_.store(tasks - 1);
    wake_all(unclaimed_);
    run(body, 0);
    run_unclaimed(/*is_worker=*/false);
    for (int spins = 1; unfinished_.load(std::memory_order_acquire) > 0; ++spins) relax(spins);
    held_.clear(std::memory_order_release);
    return true;
  }

 private:
  static constexpr int kStopping = -1;

  // Yields now and then, in case the thread being waited for needs this core.
  static void relax(int spins) { spins % 1024 == 0 ? std::this_thread::yield() : spin_pause(); }

  void wait_to_hold() {
    while (held_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }

  // Unlocks the pool, and sets the thread count from the workers that actually started.
  void reopen() {
    thread_count = static_cast<int>(workers_.size()) + 1;
    held_.clear(std::memory_order_release);
  }

  void stop() {
    unclaimed_ = kStopping;
    wake_all(unclaimed_);
    for (std::thread& worker : workers_) worker.join();
    workers_.clear();
    unclaimed_ = 0;
  }

  void run_unclaimed(bool is_worker) {
    for (int task = unclaimed_.load(); task > 0; task = unclaimed_.load()) {
      if (!unclaimed_.compare_exchange_weak(task, task - 1)) continue;
      if (is_worker) environment_.apply_to_thread();
      run_(body_, task);
      unfinished_.fetch_sub(1, std::memory_order_release);
    }
  }

  void work() {
    while (unclaimed_.load() != kStopping) {
      run_unclaimed(/*is_worker=*/true);
      const auto sleep_time = std::chrono::steady_clock::now() + kSpinTime;
      for (int spins = 1; unclaimed_.load(std::memory_order_relaxed) == 0; ++spins) {
        relax(spins);
        if (spins % 64 == 0 && std::chrono::steady_clock::now() > sleep_time) sleep_while_zero(unclaimed_);
      }
    }
  }

  std::atomic_flag held_;
  std::vector<std::thread> workers_;
  Run run_ = nullptr;
  const void* body_ = nullptr;
  /// The caller's rounding and flush-to-zero modes, so that a result does not depend on who runs a task.
  FloatEnvironment environment_;
  alignas(64) std::atomic<int> unclaimed_{0};
  alignas(64) std::atomic<int> unfinished_{0};
};

// The pool itself is never destroyed, because a fork or an operator may come from a later static's destructor.
Pool& pool() {
  static Pool* const instance = [] {
    auto* made = new Pool();
    prepare_for_workers();
    after_fork_in_child([] { pool().forget_workers(); });
    return made;
  }();
  static const struct Closer {
    ~Closer() { instance->close(); }
  } closer;
  return *instance;
}

}  // namespace

int task_count(std::int64_t cost, std::int64_t pieces) {
  const std::int64_t most = std::min({cost / kMinTaskCost, pieces, std::int64_t{threads()}});
  return static_cast<int>(std::max<std::int64_t>(most, 1));
}

void run_tasks(int tasks, void (*run)(const void*, int) noexcept, const void* body) noexcept {
  if (threads() > 1 && pool().try_run(tasks, run, body)) return;
  for (int task = 0; task < tasks; ++task) run(body, task);
}

}  // namespace detail

void set_threads(int count) {
  if (count < 1 || count > detail::kMaxThreads) {
    detail::fail("set_threads: the count is {}, but must be from 1 to {}", count, detail::kMaxThreads);
  }
  if (count == 1 && threads() == 1) return;
  if (!detail::pool().has_workers_for(count)) detail::pool().resize(count);
}

int threads() { return detail::thread_count.load(std::memory_order_relaxed); }

}  // namespace spool
