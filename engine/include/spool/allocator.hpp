// The allocator for spool's large arrays. docs/embedding.md lists which arrays use it.
#pragma once

#include <spool/detail/compiler.h>

#include <cstddef>

SPOOL_API_BEGIN
namespace spool {

/// An allocator's two functions and their shared state. Any thread may call them. `alignment` is a power of two.
struct Allocator {
  /// Fails by returning null or by throwing std::bad_alloc. spool reports either as OutOfMemory.
  void* (*allocate)(void* context, std::size_t bytes, std::size_t alignment) = nullptr;
  /// Frees memory from allocate(), given the same size and alignment. It must not throw.
  void (*deallocate)(void* context, void* memory, std::size_t bytes, std::size_t alignment) = nullptr;
  /// Passed to both.
  void* context = nullptr;
};

/// From now on, all threads allocate from `allocator`, or from operator new if it is `{}`. Memory is always freed by
/// the allocator that it came from, so an allocator must keep working until all its memory has been freed.
void set_allocator(const Allocator& allocator);

/// Frees the buffers that this thread has cached for reuse, and the GPUs' idle memory. A thread also frees its cache
/// when it ends.
void release_cached_memory() noexcept;

namespace detail {
/// Returns an array to the allocator that gave it.
struct FreeArray {
  void operator()(void* array) const noexcept;
};
}  // namespace detail

}  // namespace spool
SPOOL_API_END
