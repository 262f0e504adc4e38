#include "runtime/buffer_pool.hpp"

namespace spool::detail::recycling {

constinit thread_local Cache cache{};

namespace {

constinit thread_local bool thread_has_ended = false;

std::size_t allocated_size(std::size_t bytes) { return bytes > kMostCached ? bytes : classify(bytes).bytes; }

// Leaves the cache empty, and open to the buffers of `source`.
void restart(const Allocator* source) {
  std::size_t bytes = kSmallest;
  for (FreeBuffer*& list : cache.lists) {
    while (list) free_memory({std::exchange(list, list->next), cache.source}, bytes);
    bytes = classify(bytes + 1).bytes;
  }
  cache.source = source;
  cache.room = kMostCached;
}

struct CacheLifetime final : ThreadCache {
  ~CacheLifetime() {
    release();
    thread_has_ended = true;
  }
  void release() noexcept override { restart(nullptr); }
};

}  // namespace

Allocation acquire_uncached(std::size_t bytes) {
  const Allocation buffer = allocate_memory(allocated_size(bytes), {});
  if (buffer.source != cache.source && !thread_has_ended) {
    thread_local CacheLifetime lifetime;
    restart(buffer.source);
  }
  return buffer;
}

void release_uncached(Allocation buffer, std::size_t bytes) noexcept {
  free_memory(buffer, allocated_size(bytes));
  // A full cache may be full of sizes that nobody asks for any more, so it starts afresh.
  if (buffer.source == cache.source && bytes <= kMostCached) restart(cache.source);
}

}  // namespace spool::detail::recycling
