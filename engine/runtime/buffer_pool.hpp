// Aligned buffers, recycled through per-thread free lists so that a steady loop never reaches the allocator.
#pragma once

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include "runtime/allocation.hpp"
#include "runtime/platform.hpp"

namespace spool::detail {
namespace recycling {

inline constexpr std::size_t kMinBufferBytes = 256;
inline constexpr std::size_t kMaxBufferBytes = kMinBufferBytes + (std::size_t{256} << 20);
// Nothing is cached under AddressSanitizer, so that it can detect a use after free.
inline constexpr std::size_t kMaxCached = kAddressSanitizer ? 0 : kMaxBufferBytes;

// There are eight classes for each doubling, at least 64 bytes apart, so rounding up wastes at most a ninth. They count
// from kMinBufferBytes, which holds a tensor's header: the many tensors of 2^n bytes would otherwise fall just past a
// class.
struct SizeClass {
  std::size_t index;
  std::size_t bytes;
};

constexpr SizeClass classify(std::size_t bytes) {
  if (bytes <= kMinBufferBytes) return {0, kMinBufferBytes};
  const std::size_t last = bytes - kMinBufferBytes - 1;
  const std::size_t shift = std::max<std::size_t>(std::bit_width(last), 10) - 4;
  const std::size_t steps = (last >> shift) + 1;
  return {8 * (shift - 6) + steps, kMinBufferBytes + (steps << shift)};
}

struct FreeBuffer {
  FreeBuffer* next;
};

// Trivially destructible, so that tensors in static storage can still be released after the thread's clean-up.
struct Cache {
  /// The allocator of all the cached buffers. While it is null, nothing is cached.
  const Allocator* source;
  std::size_t room;
  FreeBuffer* lists[classify(kMaxBufferBytes).index + 1];
};
extern constinit thread_local Cache cache;

Allocation acquire_uncached(std::size_t bytes);
void release_uncached(Allocation buffer, std::size_t bytes) noexcept;

}  // namespace recycling

/// Throws OutOfMemory if the allocator refuses.
inline Allocation acquire_buffer(std::size_t bytes) {
  using namespace recycling;
  if (bytes > kMaxCached) return acquire_uncached(bytes);
  const SizeClass size = classify(bytes);
  FreeBuffer*& list = cache.lists[size.index];
  if (!list || cache.source != current_allocator.load(std::memory_order_relaxed)) return acquire_uncached(bytes);
  cache.room += size.bytes;
  return {std::exchange(list, list->next), cache.source};
}

/// Any thread may release a buffer. `bytes` is the size that it was acquired with.
inline void release_buffer(Allocation buffer, std::size_t bytes) noexcept {
  using namespace recycling;
  const SizeClass size = classify(bytes);
  if (size.bytes > cache.room || buffer.source != cache.source) return release_uncached(buffer, bytes);
  cache.room -= size.bytes;
  cache.lists[size.index] = new (buffer.data) FreeBuffer{cache.lists[size.index]};
}

/// A buffer that lives for a scope.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes) : buffer_(bytes ? acquire_buffer(bytes) : Allocation()), bytes_(bytes) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (buffer_.data) release_buffer(buffer_, bytes_);
  }

  std::byte* data() const { return static_cast<std::byte*>(buffer_.data); }
  std::size_t bytes() const { return bytes_; }

 private:
  Allocation buffer_;
  std::size_t bytes_;
};

/// A plan's workspace. Faulting in fresh pages can cost a third of a training step, so a workspace that is too large
/// for the free lists is kept as the thread's one spare. That is reused for any request up to its size.
class WorkspaceBuffer {
 public:
  static constexpr std::size_t kMinSpare = recycling::kMaxBufferBytes / 4;

  explicit WorkspaceBuffer(std::size_t bytes);
  WorkspaceBuffer(const WorkspaceBuffer&) = delete;
  WorkspaceBuffer& operator=(const WorkspaceBuffer&) = delete;
  ~WorkspaceBuffer();

  std::byte* data() const { return static_cast<std::byte*>(buffer_.data); }

  /// Frees this thread's spare, as release_cached_memory() also does.
  static void release_spare() noexcept;

 private:
  Allocation buffer_;
  std::size_t bytes_;
};

}  // namespace spool::detail
