// Memory straight from the host's allocator. buffer_pool.hpp recycles it.
#pragma once

#include <atomic>
#include <spool/allocator.hpp>
#include <string_view>
#include <vector>

namespace spool::detail {

inline constexpr std::size_t kAlignment = 64;

constexpr std::size_t align_up(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// Never null. An Allocator that this has pointed to is never moved or destroyed, so buffers can keep its address.
extern constinit std::atomic<const Allocator*> current_allocator;

/// Aligned memory, and the allocator that must free it.
struct Allocation {
  void* data = nullptr;
  const Allocator* source = nullptr;
};

/// Throws OutOfMemory, which names `what` and the size, if the allocator refuses.
Allocation allocate_memory(std::size_t bytes, std::string_view what);
void free_memory(Allocation allocation, std::size_t bytes) noexcept;

/// The same for an array that remembers its own size and source, so that FreeArray needs only its address.
void* allocate_array(std::size_t bytes, std::string_view what);

template <class T>
struct ArrayAllocator {
  using value_type = T;

  ArrayAllocator() = default;
  template <class Other>
  ArrayAllocator(ArrayAllocator<Other>) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_array(count * sizeof(T), "an array")); }
  void deallocate(T* array, std::size_t) noexcept { FreeArray()(array); }
  friend bool operator==(ArrayAllocator, ArrayAllocator) { return true; }
};

template <class T>
using AllocatedVector = std::vector<T, ArrayAllocator<T>>;

/// The base of a per-thread cache of memory, which release_cached_memory() empties. An instance is a thread_object().
class ThreadCache {
 public:
  ThreadCache(const ThreadCache&) = delete;
  ThreadCache& operator=(const ThreadCache&) = delete;

  static void release_all() noexcept;

 protected:
  ThreadCache();
  ~ThreadCache();

 private:
  virtual void release() noexcept = 0;

  ThreadCache* older_;
};

}  // namespace spool::detail
