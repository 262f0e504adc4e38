#include "dispatch/keys.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <spool/detail/statements.hpp>

namespace spool::detail {

SPOOL_DEFINE_THREAD_LOCAL(Cursor, cursor);

// An entry in the list of open ranges. Entries are reused and never freed, so the list is as long as the most ranges
// that were ever open at once. Each has its own cache line, so that threads do not contend.
struct alignas(64) KeyRange::LiveRange {
  /// Zero while the entry is free.
  std::atomic<std::uint64_t> first;
  std::atomic<std::uint32_t> thread;
  LiveRange* next;
};

namespace {

// Threads reserve keys in blocks. A range starts only in the first half of a block, so that kMaxCount keys always fit.
constexpr std::uint64_t kKeysPerBlock = 2 * KeyRange::kMaxCount;
constexpr std::uint64_t kKeyBlocks = (std::uint64_t{1} << 61) / kKeysPerBlock - 1;
constexpr std::size_t kMaxMarkedRanges = 1024;

// A stack of the first unused keys of ranges that have ended. It can be small, since few ranges are open at once.
constinit thread_local std::uint64_t spare_ranges[8] = {};
constinit thread_local std::size_t spare_range_count = 0;

constinit std::atomic<KeyRange::LiveRange*> live_ranges{nullptr};
constinit thread_local KeyRange::LiveRange* last_claimed = nullptr;

KeyRange::LiveRange* claim_live_range(std::uint64_t first) {
  const auto claim = [first](KeyRange::LiveRange* range) {
    std::uint64_t unclaimed = 0;
    return range->first.compare_exchange_strong(unclaimed, first);
  };
  if (last_claimed && claim(last_claimed)) return last_claimed;
  for (KeyRange::LiveRange* range = live_ranges; range; range = range->next) {
    if (claim(range)) return last_claimed = range;
  }
  auto* range = new KeyRange::LiveRange{first, 0, live_ranges};
  while (!live_ranges.compare_exchange_weak(range->next, range)) continue;
  return last_claimed = range;
}

// The marks of the most recent marked ranges, by first key. Older marks are merged into `forgotten`, to bound the
// memory.
struct MarkedRanges {
  std::mutex mutex;
  std::map<std::uint64_t, ThreadMark> marks;
  std::deque<std::uint64_t> oldest_first;
  ThreadMark forgotten;
};

MarkedRanges& marked_ranges() {
  static auto* const ranges = new MarkedRanges();
  return *ranges;
}

}  // namespace

KeyRange::KeyRange() {
  static std::atomic<std::uint64_t> blocks{0};
  first_ = spare_range_count > 0 ? spare_ranges[--spare_range_count]
                                 : (1 + blocks.fetch_add(1, std::memory_order_relaxed) % kKeyBlocks) * kKeysPerBlock;
  live_ = claim_live_range(first_);
  live_->thread.store(this_thread(), std::memory_order_relaxed);
}

void KeyRange::release(std::uint64_t used) const noexcept {
  live_->first.store(0, std::memory_order_release);
  if (first_ % kKeysPerBlock + used < kMaxCount && spare_range_count < std::size(spare_ranges))
    spare_ranges[spare_range_count++] = first_ + used;
}

bool KeyRange::is_live_elsewhere(std::uint64_t key) {
  for (const LiveRange* range = live_ranges; range; range = range->next) {
    const std::uint64_t first = range->first.load(std::memory_order_relaxed);
    if (first != 0 && key - first < kMaxCount) return range->thread.load(std::memory_order_relaxed) != context.thread;
  }
  return false;
}

void KeyRange::add_mark(const ThreadMark& mark) {
  ThreadMark merged = mark_;
  merged.merge(mark);
  if (merged == mark_) return;
  MarkedRanges& ranges = marked_ranges();
  const std::lock_guard lock(ranges.mutex);
  if (!ranges.marks.contains(first_)) ranges.oldest_first.push_back(first_);
  mark_ = ranges.marks[first_] = merged;
  if (ranges.oldest_first.size() <= kMaxMarkedRanges) return;
  if (const auto oldest = ranges.marks.extract(ranges.oldest_first.front())) ranges.forgotten.merge(oldest.mapped());
  ranges.forgotten.thread = kUnknownThread;
  ranges.oldest_first.pop_front();
}

ThreadMark KeyRange::mark_of(std::uint64_t key) {
  MarkedRanges& ranges = marked_ranges();
  const std::lock_guard lock(ranges.mutex);
  const auto after = ranges.marks.upper_bound(key);
  return after != ranges.marks.begin() && key - std::prev(after)->first < kMaxCount ? std::prev(after)->second
                                                                                    : ranges.forgotten;
}

std::uint64_t KeyRange::with_mark(const ThreadMark& mark) {
  constinit thread_local ThreadMark last_mark;
  constinit thread_local std::uint64_t last_key = 0;
  if (last_key != 0 && mark == last_mark) return last_key;
  KeyRange range;
  range.release(1);
  range.add_mark(mark);
  last_mark = mark;
  return last_key = range.first();
}

std::uint64_t Boxes::add(Var var) {
  vars_.push_back(std::move(var));
  return keys_.first() + vars_.size() - 1;
}

}  // namespace spool::detail
