#include "runtime/buffer_pool.hpp"

#include <bit>
#include <new>

#include "runtime/platform.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kSmallest = 256;
// A sanitizer must see every release.
constexpr std::size_t kMostCached = kAddressSanitizer ? 0 : std::size_t{256} << 20;

// There are four classes for each doubling, so rounding up wastes at most a fifth.
struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

constexpr SizeClass classify(std::size_t bytes) {
  if (bytes <= kSmallest) return {0, kSmallest};
  const auto shift = static_cast<std::size_t>(std::bit_width(bytes - 1)) - 3;
  const std::size_t steps = ((bytes - 1) >> shift) + 1;
  return {4 * (shift - 6) + steps - 4, steps << shift};
}

struct FreeBuffer {
  FreeBuffer* next;
};

// Trivially destructible, so that tensors in static storage can still be released after the thread's clean-up.
struct Cache {
  FreeBuffer* lists[classify(std::size_t{256} << 20).index + 1];
  std::size_t room;  // Zero before the thread's first allocation and after its end.
};
constinit thread_local Cache cache{};

void free_buffer(void* buffer) { ::operator delete(buffer, std::align_val_t(kAlignment)); }

void empty_cache() {
  for (FreeBuffer*& list : cache.lists) {
    while (list) free_buffer(std::exchange(list, list->next));
  }
}

struct CacheLifetime {
  CacheLifetime() { cache.room = kMostCached; }
  ~CacheLifetime() {
    empty_cache();
    cache.room = 0;
  }
};

[[gnu::noinline]] void* allocate_buffer(std::size_t bytes) {
  thread_local const CacheLifetime lifetime;
  void* buffer = ::operator new(bytes, std::align_val_t(kAlignment), std::nothrow);
  if (!buffer) fail("out of memory: cannot allocate {} bytes", bytes);
  advise_huge_pages(buffer, bytes);
  return buffer;
}

// A full cache may be full of sizes that nobody asks for any more, so it starts afresh.
[[gnu::noinline]] void overflow(void* buffer, std::size_t bytes) {
  free_buffer(buffer);
  if (bytes > kMostCached) return;
  for (FreeBuffer* list : cache.lists) {
    if (list) cache.room = kMostCached;
  }
  empty_cache();
}

}  // namespace

void* acquire_buffer(std::size_t bytes) {
  if (bytes > kMostCached) return allocate_buffer(bytes);
  const SizeClass size = classify(bytes);
  FreeBuffer*& list = cache.lists[size.index];
  if (!list) return allocate_buffer(size.bytes);
  cache.room += size.bytes;
  return std::exchange(list, list->next);
}

void release_buffer(void* buffer, std::size_t bytes) noexcept {
  const SizeClass size = classify(bytes);
  if (size.bytes > cache.room) return overflow(buffer, size.bytes);
  cache.room -= size.bytes;
  cache.lists[size.index] = new (buffer) FreeBuffer{cache.lists[size.index]};
}

}  // namespace spool::detail
