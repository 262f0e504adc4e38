// Tensors that end where memory does, as a caller's may. A kernel that strays, or writes to an input, then faults.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "array.hpp"

namespace spool::test {

enum class Fence { before, after };

/// A copy that touches an unmapped page. With the fence after it, it is aligned only to its elements.
inline Tensor fenced(const Tensor& values, Fence fence, bool writable = false) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t bytes = values.size() * size_of(values.dtype()), inside = (bytes + page - 1) / page * page;
  const std::size_t whole = inside + 2 * page;
  void* mapping = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw Error("cannot map a fenced tensor");
  WrapOptions options{.owner = std::shared_ptr<void>(mapping, [whole](void* start) { munmap(start, whole); })};
  std::byte* open = static_cast<std::byte*>(mapping) + page;
  std::byte* first = fence == Fence::before ? open : open + inside - bytes;
  mprotect(open, inside, PROT_READ | PROT_WRITE);
  std::memcpy(first, values.contiguous().address(), bytes);
  if (writable) return wrap(first, values.dtype(), values.shape(), std::move(options));
  mprotect(open, inside, PROT_READ);
  return wrap(static_cast<const void*>(first), values.dtype(), values.shape(), std::move(options));
}

}  // namespace spool::test
