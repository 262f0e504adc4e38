#include "dispatch/keys.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

namespace spool::detail {

// An entry in a list that only grows, to the most runs that were ever open at once. Each has a cache line to itself.
struct alignas(64) Keys::LiveRun {
  /// Zero while the entry is free.
  std::atomic<std::uint64_t> first;
  std::atomic<std::uint32_t> thread;
  LiveRun* next;
};

namespace {

// Threads take keys in blocks, and start runs only in the first half of one.
constexpr std::uint64_t kKeysPerBlock = 2 * Keys::kMaxCount;
constexpr std::uint64_t kKeyBlocks = (std::uint64_t{1} << 61) / kKeysPerBlock - 1;
constexpr std::size_t kMaxMarkedRuns = 1024;

// The starts of runs that have ended, as a stack. Few are ever open at once.
constinit thread_local std::uint64_t spare_runs[8] = {};
constinit thread_local std::size_t spare_run_count = 0;

constinit std::atomic<Keys::LiveRun*> live_runs{nullptr};
constinit thread_local Keys::LiveRun* last_claimed = nullptr;

Keys::LiveRun* claim_live_run(std::uint64_t first) {
  const auto claim = [first](Keys::LiveRun* run) {
    std::uint64_t unclaimed = 0;
    return run->first.compare_exchange_strong(unclaimed, first);
  };
  if (last_claimed && claim(last_claimed)) return last_claimed;
  for (Keys::LiveRun* run = live_runs; run; run = run->next) {
    if (claim(run)) return last_claimed = run;
  }
  auto* run = new Keys::LiveRun{first, 0, live_runs};
  while (!live_runs.compare_exchange_weak(run->next, run)) continue;
  return last_claimed = run;
}

// The most recent marked runs, by their first keys. The marks of older ones are merged into one.
struct MarkedRuns {
  std::mutex mutex;
  std::map<std::uint64_t, ThreadMark> marks;
  std::deque<std::uint64_t> oldest_first;
  ThreadMark forgotten;
};

MarkedRuns& marked_runs() {
  static auto* const runs = new MarkedRuns();
  return *runs;
}

}  // namespace

Keys::Keys() {
  static std::atomic<std::uint64_t> blocks{0};
  first_ = spare_run_count > 0 ? spare_runs[--spare_run_count]
                               : (1 + blocks.fetch_add(1, std::memory_order_relaxed) % kKeyBlocks) * kKeysPerBlock;
  live_ = claim_live_run(first_);
  live_->thread.store(this_thread(), std::memory_order_relaxed);
}

void Keys::release(std::uint64_t used) const noexcept {
  live_->first.store(0, std::memory_order_release);
  if (first_ % kKeysPerBlock + used < kMaxCount && spare_run_count < std::size(spare_runs))
    spare_runs[spare_run_count++] = first_ + used;
}

bool Keys::is_live_elsewhere(std::uint64_t key) {
  for (const LiveRun* run = live_runs; run; run = run->next) {
    const std::uint64_t first = run->first.load(std::memory_order_relaxed);
    if (first != 0 && key - first < kMaxCount) return run->thread.load(std::memory_order_relaxed) != context.thread;
  }
  return false;
}

void Keys::add_mark(const ThreadMark& mark) {
  ThreadMark merged = mark_;
  merged.merge(mark);
  if (merged == mark_) return;
  MarkedRuns& runs = marked_runs();
  const std::lock_guard lock(runs.mutex);
  if (!runs.marks.contains(first_)) runs.oldest_first.push_back(first_);
  mark_ = runs.marks[first_] = merged;
  if (runs.oldest_first.size() <= kMaxMarkedRuns) return;
  if (const auto oldest = runs.marks.extract(runs.oldest_first.front())) runs.forgotten.merge(oldest.mapped());
  runs.forgotten.thread = kUnknownThread;
  runs.oldest_first.pop_front();
}

ThreadMark Keys::mark_of(std::uint64_t key) {
  MarkedRuns& runs = marked_runs();
  const std::lock_guard lock(runs.mutex);
  const auto after = runs.marks.upper_bound(key);
  return after != runs.marks.begin() && key - std::prev(after)->first < kMaxCount ? std::prev(after)->second
                                                                                  : runs.forgotten;
}

std::uint64_t Keys::with_mark(const ThreadMark& mark) {
  constinit thread_local ThreadMark last_mark;
  constinit thread_local std::uint64_t last_key = 0;
  if (last_key != 0 && mark == last_mark) return last_key;
  Keys run;
  run.release(1);
  run.add_mark(mark);
  last_mark = mark;
  return last_key = run.first();
}

std::uint64_t Boxes::add(Var var) {
  vars_.push_back(std::move(var));
  return keys_.first() + vars_.size() - 1;
}

}  // namespace spool::detail
