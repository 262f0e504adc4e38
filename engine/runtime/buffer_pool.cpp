#include "runtime/buffer_pool.hpp"

#include "runtime/thread_object.hpp"

namespace spool::detail {
namespace recycling {

constinit thread_local Cache cache{};

namespace {

constinit thread_local bool thread_has_ended = false;
constinit thread_local Allocation spare_workspace;
constinit thread_local std::size_t spare_workspace_bytes = 0;

std::size_t allocated_size(std::size_t bytes) { return bytes > kMaxCached ? bytes : classify(bytes).bytes; }

// Empties the cache, and from now on caches buffers from `source`.
void restart(const Allocator* source) {
  std::size_t bytes = kMinBufferBytes;
  for (FreeBuffer*& list : cache.lists) {
    while (list) free_memory({std::exchange(list, list->next), cache.source}, bytes);
    bytes = classify(bytes + 1).bytes;
  }
  cache.source = source;
  cache.room = kMaxCached;
}

struct CacheLifetime final : ThreadCache {
  ~CacheLifetime() {
    release();
    thread_has_ended = true;
  }
  void release() noexcept override {
    restart(nullptr);
    WorkspaceBuffer::release_spare();
  }
};

// Whether this thread may cache memory, which it may not once it is ending. Also arranges for its end to free the
// cache.
bool may_keep() {
  if (thread_has_ended) return false;
  thread_object<CacheLifetime>();
  return true;
}

}  // namespace

Allocation acquire_uncached(std::size_t bytes) {
  const Allocation buffer = allocate_memory(allocated_size(bytes), {});
  if (buffer.source != cache.source && may_keep()) restart(buffer.source);
  return buffer;
}

void release_uncached(Allocation buffer, std::size_t bytes) noexcept {
  free_memory(buffer, allocated_size(bytes));
  // A full cache may hold only sizes that are no longer used, so empty it.
  if (buffer.source == cache.source && bytes <= kMaxCached) restart(cache.source);
}

}  // namespace recycling

WorkspaceBuffer::WorkspaceBuffer(std::size_t bytes) : bytes_(bytes) {
  using namespace recycling;
  if (bytes < kMinSpare) {
    if (bytes > 0) buffer_ = acquire_buffer(bytes);
  } else if (spare_workspace.source == current_allocator.load() && spare_workspace_bytes >= bytes) {
    buffer_ = std::exchange(spare_workspace, {});
    bytes_ = spare_workspace_bytes;
  } else {
    release_spare();
    buffer_ = allocate_memory(bytes, "a workspace");
  }
}

WorkspaceBuffer::~WorkspaceBuffer() {
  using namespace recycling;
  if (bytes_ < kMinSpare) {
    if (bytes_ > 0) release_buffer(buffer_, bytes_);
  } else if (may_keep()) {
    release_spare();
    spare_workspace = buffer_;
    spare_workspace_bytes = bytes_;
  } else {
    free_memory(buffer_, bytes_);
  }
}

void WorkspaceBuffer::release_spare() noexcept {
  using namespace recycling;
  if (spare_workspace.data) free_memory(std::exchange(spare_workspace, {}), spare_workspace_bytes);
}

}  // namespace spool::detail
