// Runs a grid, one block at a time. A fiber runs thread after thread until one has to wait, and only then does another
// fiber start. So a kernel with no barriers or shuffles needs one.
#include <array>
#include <bit>
#include <cstring>
#include <random>
#include <utility>

#include "fiber.hpp"
#include "heap.hpp"

namespace spool::simulator {
namespace {

constexpr unsigned kWarp = 32;
// The odd part spreads the stacks over the processor's cache.
constexpr std::size_t kStackBytes = (128 << 10) + 320;
constexpr std::size_t kArgumentRoom = 32 << 10;

/// Visits 0 to size - 1 from a random start, in a random direction, but never from 0 upwards.
struct Order {
  std::uint64_t size = 1, next = 0, step = 0;

  Order() = default;
  Order(std::uint64_t count, std::minstd_rand& random) : size(count), next(random() % count) {
    step = next != 0 && random() % 2 == 0 ? 1 : size - 1;
  }

  std::uint64_t take() {
    next += step;
    if (next >= size) next -= size;
    return next;
  }
};

struct Thread {
  Fiber fiber;
  unsigned number = 0;
};

/// A place where threads wait for each other. One that leaves can come again before the rest have left, so what they
/// bring is kept for two rounds.
struct Meeting {
  std::vector<Thread*> waiting;
  int line = 0;
  unsigned round = 0;
};

struct Warp : Meeting {
  unsigned long long bits[2][kWarp] = {};
};

/// Who has used a byte of shared memory since the last barrier, and how.
struct Use {
  std::uint64_t period;
  std::uint16_t thread;
  bool by_several;
  unsigned char accesses;
};

struct Grid {
  const HostKernel* kernel = nullptr;
  Triple blocks = {}, threads = {}, block = {};
  std::minstd_rand random{static_cast<unsigned>(setting("SEED", 1))};
  /// The arguments, and then the stacks.
  std::byte* local = static_cast<std::byte*>(map_lazily(kArgumentRoom + kMaxThreads * kStackBytes));

  Order order;
  unsigned started = 0, finished = 0, fibers = 0;
  Thread driver;
  std::array<Thread, kMaxThreads> pool;
  Thread* current = nullptr;
  std::vector<Thread*> ready;

  Meeting barrier;
  bool votes[2] = {};
  std::array<Warp, kMaxThreads / kWarp> warps;

  /// Counts the stretches between barriers, over all blocks.
  std::uint64_t period = 0, first_period = 0;
  std::vector<Use> uses;
};

// Each load and store reads this, so it is not behind a function.
Grid* grid = nullptr;

Triple place_in(Triple size, std::uint64_t number) {
  if (number < size.x) return {static_cast<unsigned>(number), 0, 0};
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::uint64_t volume(Triple size) { return std::uint64_t{size.x} * size.y * size.z; }

void run_threads();

/// Lets another thread go on, or one start. If none can, the driver does.
void yield() {
  Thread* next = &grid->driver;
  if (!grid->ready.empty()) {
    next = grid->ready.back();
    grid->ready.pop_back();
  } else if (grid->started < grid->order.size) {
    next = &grid->pool[grid->fibers];
    next->fiber.prepare(grid->local + kArgumentRoom + grid->fibers++ * kStackBytes, kStackBytes, run_threads);
  }
  std::exchange(grid->current, next)->fiber.switch_to(next->fiber);
}

void run_threads() {
  while (grid->started < grid->order.size) {
    ++grid->started;
    grid->current->number = static_cast<unsigned>(grid->order.take());
    grid->kernel->entry.run(grid->local);
    ++grid->finished;
  }
  yield();
}

/// True for the last to come, which does not wait.
bool meet(Meeting& meeting, std::size_t count, int line) {
  if (!meeting.waiting.empty() && meeting.line != line) {
    violation("divergence", fmt::format("threads wait for each other at lines {} and {}", meeting.line, line));
  }
  meeting.line = line;
  if (meeting.waiting.size() + 1 < count) {
    meeting.waiting.push_back(grid->current);
    yield();
    return false;
  }
  grid->ready.insert(grid->ready.end(), meeting.waiting.begin(), meeting.waiting.end());
  meeting.waiting.clear();
  meeting.round ^= 1;
  return true;
}

void run_block() {
  grid->order = {volume(grid->threads), grid->random};
  grid->started = grid->finished = grid->fibers = 0;
  grid->first_period = ++grid->period;
  grid->current = &grid->driver;
  yield();
  grid->current = nullptr;
  if (grid->finished == grid->order.size) return;
  for (const Warp& warp : grid->warps) {
    if (warp.waiting.empty()) continue;
    violation("divergence", fmt::format("only {} lanes reach the shuffle at line {}", warp.waiting.size(), warp.line));
  }
  violation("divergence", fmt::format("only {} of {} threads reach the barrier at line {}",
                                      grid->barrier.waiting.size(), grid->order.size, grid->barrier.line));
}

/// Between two barriers, threads may share a byte only if all read it, or all use atomics.
void touch_shared(std::uintptr_t address, std::size_t bytes, Access access) {
  const Span shared = grid->kernel->shared;
  require(shared.holds(address + bytes - 1), "bounds", "it goes past the end of shared memory");
  const auto thread = static_cast<std::uint16_t>(grid->current->number);
  for (std::size_t i = 0; i < bytes; ++i) {
    Use& use = grid->uses[address - shared.begin + i];
    if (use.period < grid->first_period && access != Access::write) std::bit_cast<unsigned char*>(address)[i] = 0xFF;
    if (use.period != grid->period) use = {grid->period, thread, false, 0};
    use.by_several |= use.thread != thread;
    use.accesses |= static_cast<unsigned char>(access);
    if (use.by_several && Access{use.accesses} != Access::read && Access{use.accesses} != Access::atomic) {
      violation("missing-barrier", "threads share memory that one of them writes, with no __syncthreads between");
    }
  }
}

[[gnu::noinline]] void touch_other(std::uintptr_t address, std::size_t bytes, Access access) {
  if (grid->kernel->shared.holds(address)) return touch_shared(address, bytes, access);
  if (access == Access::read && grid->kernel->image.holds(address)) return;
  if (touch_pinned(address, bytes, access)) return;
  violation("host-pointer", fmt::format("it uses {:#x}, which is neither device memory nor pinned", address));
}

}  // namespace

void run_grid(const HostKernel& kernel, Triple blocks, Triple threads, const std::vector<std::byte>& arguments) {
  grid = &lasting<Grid>();
  grid->kernel = &kernel;
  grid->blocks = blocks;
  grid->threads = threads;
  if (grid->uses.size() < kernel.shared.bytes) grid->uses.resize(kernel.shared.bytes);
  std::memcpy(grid->local, arguments.data(), arguments.size());
  Order order(volume(blocks), grid->random);
  for (std::uint64_t left = order.size; left > 0; --left) {
    grid->block = place_in(blocks, order.take());
    run_block();
  }
}

std::string running_thread() {
  if (!grid || !grid->current) return "";
  return fmt::format(", thread {} of block ({}, {}, {})", grid->current->number, grid->block.x, grid->block.y,
                     grid->block.z);
}

Triple thread_index() noexcept { return place_in(grid->threads, grid->current->number); }
Triple block_index() noexcept { return grid->block; }
Triple block_size() noexcept { return grid->threads; }
Triple grid_size() noexcept { return grid->blocks; }
int lane() noexcept { return static_cast<int>(grid->current->number % kWarp); }

bool barrier(bool vote, int line) noexcept {
  bool& any = grid->votes[grid->barrier.round];
  any = vote || (any && !grid->barrier.waiting.empty());
  if (meet(grid->barrier, grid->order.size, line)) ++grid->period;
  return any;
}

unsigned long long exchange(unsigned mask, unsigned long long bits, int source, int line) noexcept {
  require(mask == 0xFFFFFFFF, "not-simulated", "a shuffle must name all the lanes");
  Warp& warp = grid->warps[grid->current->number / kWarp];
  unsigned long long* brought = warp.bits[warp.round];
  brought[grid->current->number % kWarp] = bits;
  meet(warp, kWarp, line);
  return brought[source];
}

void touch(const volatile void* memory, unsigned long bytes, Access access) noexcept {
  if (!grid) return;  // The library is being loaded.
  const auto address = reinterpret_cast<std::uintptr_t>(memory);
  if (address - reinterpret_cast<std::uintptr_t>(grid->local) < kArgumentRoom + kMaxThreads * kStackBytes) return;
  if (bytes > 0 && !touch_device(address, bytes, access)) touch_other(address, bytes, access);
}

void undefined_behaviour(const char* rule, const char* file, unsigned line) noexcept {
  violation(rule, fmt::format("the result is undefined at {}:{}", file, line));
}

}  // namespace spool::simulator
