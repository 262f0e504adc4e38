#include "heap.hpp"

#include <algorithm>
#include <atomic>
#include <new>
#include <spool/allocator.hpp>

#include "support/aligned_memory.hpp"

namespace spool::testing {
namespace {

constinit std::atomic<std::int64_t> bytes_lent = 0;
constinit thread_local Shortage* current_shortage = nullptr;

// It lies just before a block, where the block's alignment leaves room.
struct Label {
  void* start;
  std::int64_t bytes;
};

void* lend(std::size_t bytes, std::size_t alignment, Shortage::Of source = Shortage::Of::operator_new) noexcept {
  const std::size_t room = std::max(alignment, sizeof(Label));
  void* start = Shortage::refuses(source) ? nullptr : allocate_aligned(room + bytes, room);
  if (!start) return nullptr;
  bytes_lent += static_cast<std::int64_t>(bytes);
  return new (static_cast<char*>(start) + room - sizeof(Label)) Label{start, static_cast<std::int64_t>(bytes)} + 1;
}

void* lend_or_throw(std::size_t bytes, std::size_t alignment) {
  if (void* memory = lend(bytes, alignment)) return memory;
  throw std::bad_alloc();
}

void take_back(void* memory) noexcept {
  if (!memory) return;
  const Label label = static_cast<Label*>(memory)[-1];
  bytes_lent -= label.bytes;
  free_aligned(label.start);
}

constexpr std::size_t kUsualAlignment = alignof(std::max_align_t);

}  // namespace

std::int64_t live_bytes() { return bytes_lent; }

std::int64_t bytes_in_use() {
  release_cached_memory();
  return live_bytes();
}

Shortage::Shortage(Of source, std::int64_t granted, std::int64_t refused)
    : source_(source), granted_(granted), refused_(refused) {
  current_shortage = this;
}

Shortage::~Shortage() { current_shortage = nullptr; }

bool Shortage::refuses(Of source) {
  Shortage* self = current_shortage;
  if (!self || self->source_ != source) return false;
  const std::int64_t place = self->requests_++ - self->granted_;
  return place >= 0 && place < self->refused_;
}

HostAllocator::HostAllocator() {
  set_allocator({[](void*, std::size_t bytes, std::size_t alignment) {
                   return lend(bytes, alignment, Shortage::Of::host_allocator);
                 },
                 [](void*, void* memory, std::size_t, std::size_t) { take_back(memory); }});
}

HostAllocator::~HostAllocator() { set_allocator({}); }

}  // namespace spool::testing

// A sanitizer has its own version of each form, so all that the library uses are replaced.
namespace heap = spool::testing;
using Alignment = std::align_val_t;

void* operator new(std::size_t bytes) { return heap::lend_or_throw(bytes, heap::kUsualAlignment); }
void* operator new[](std::size_t bytes) { return heap::lend_or_throw(bytes, heap::kUsualAlignment); }
void* operator new(std::size_t bytes, Alignment to) { return heap::lend_or_throw(bytes, std::size_t(to)); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return heap::lend(bytes, heap::kUsualAlignment);
}
void* operator new(std::size_t bytes, Alignment to, const std::nothrow_t&) noexcept {
  return heap::lend(bytes, std::size_t(to));
}
void operator delete(void* memory) noexcept { heap::take_back(memory); }
void operator delete(void* memory, std::size_t) noexcept { heap::take_back(memory); }
void operator delete(void* memory, Alignment) noexcept { heap::take_back(memory); }
void operator delete(void* memory, std::size_t, Alignment) noexcept { heap::take_back(memory); }
void operator delete[](void* memory) noexcept { heap::take_back(memory); }
void operator delete[](void* memory, std::size_t) noexcept { heap::take_back(memory); }
