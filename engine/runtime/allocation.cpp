#include "runtime/allocation.hpp"

#include <algorithm>
#include <forward_list>
#include <mutex>
#include <new>
#include <utility>

#include "runtime/platform.hpp"
#include "runtime/text.hpp"

namespace spool {
namespace detail {
namespace {

void* allocate_with_new(void*, std::size_t bytes, std::size_t alignment) {
  void* memory = ::operator new(bytes, std::align_val_t(alignment), std::nothrow);
  if (memory) advise_huge_pages(memory, bytes);
  return memory;
}

void free_with_delete(void*, void* memory, std::size_t, std::size_t alignment) {
  ::operator delete(memory, std::align_val_t(alignment));
}

constexpr Allocator kDefaultAllocator{allocate_with_new, free_with_delete};

// The list is never destroyed, because a tensor in static storage may be freed later still.
const Allocator* intern(const Allocator& allocator) {
  static std::mutex mutex;
  static auto* const known = new std::forward_list<Allocator>;
  const std::lock_guard lock(mutex);
  const auto same = std::find_if(known->begin(), known->end(), [&](const Allocator& other) {
    return other.allocate == allocator.allocate && other.deallocate == allocator.deallocate &&
           other.context == allocator.context;
  });
  return same != known->end() ? &*same : &known->emplace_front(allocator);
}

void* ask(const Allocator& allocator, std::size_t bytes) try {
  return allocator.allocate(allocator.context, bytes, kAlignment);
} catch (const std::bad_alloc&) {
  return nullptr;
}

// The header that is stored just before an array.
struct alignas(kAlignment) ArrayLabel {
  const Allocator* source;
  std::size_t bytes;
};

// Thread-locals are destroyed in the reverse order of their construction, so this list is a stack.
constinit thread_local ThreadCache* newest_cache = nullptr;

}  // namespace

constinit std::atomic<const Allocator*> current_allocator{&kDefaultAllocator};

Allocation allocate_memory(std::size_t bytes, std::string_view what) {
  const Allocator* source = current_allocator.load(std::memory_order_acquire);
  void* data = ask(*source, bytes);
  if (!data) {
    // Free this thread's cached buffers and try again, in case they are what has used up the memory.
    ThreadCache::release_all();
    data = ask(*source, bytes);
  }
  if (!data)
    throw OutOfMemory(text("out of memory: cannot allocate {}{}{} bytes", what, what.empty() ? "" : " of ", bytes));
  if (reinterpret_cast<std::uintptr_t>(data) % kAlignment != 0) {
    free_memory({data, source}, bytes);
    fail("the allocator gave memory that is not aligned to {} bytes", kAlignment);
  }
  return {data, source};
}

void free_memory(Allocation allocation, std::size_t bytes) noexcept {
  allocation.source->deallocate(allocation.source->context, allocation.data, bytes, kAlignment);
}

void* allocate_array(std::size_t bytes, std::string_view what) {
  bytes += sizeof(ArrayLabel);
  const Allocation allocation = allocate_memory(bytes, what);
  return new (allocation.data) ArrayLabel{allocation.source, bytes} + 1;
}

void FreeArray::operator()(void* array) const noexcept {
  ArrayLabel* label = static_cast<ArrayLabel*>(array) - 1;
  free_memory({label, label->source}, label->bytes);
}

ThreadCache::ThreadCache() : older_(std::exchange(newest_cache, this)) {}

ThreadCache::~ThreadCache() { newest_cache = older_; }

void ThreadCache::release_all() noexcept {
  for (ThreadCache* kept = newest_cache; kept; kept = kept->older_) kept->release();
}

}  // namespace detail

void set_allocator(const Allocator& allocator) {
  if (!allocator.allocate != !allocator.deallocate) detail::fail("set_allocator: give both functions, or neither");
  detail::current_allocator.store(allocator.allocate ? detail::intern(allocator) : &detail::kDefaultAllocator,
                                  std::memory_order_release);
  detail::ThreadCache::release_all();
}

}  // namespace spool
