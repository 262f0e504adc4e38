// Tensors that end where memory does, as a caller's may. A kernel that strays, or writes to an input, then faults.
#pragma once

#include <cstring>

#include "array.hpp"
#include "pages.hpp"

namespace spool::test {

enum class Fence { before, after };

/// A copy that touches an unmapped page. With the fence after it, it is aligned only to its elements.
inline Tensor fenced(const Tensor& values, Fence fence, bool writable = false) {
  const std::size_t page = page_bytes();
  const std::size_t bytes = values.size() * size_of(values.dtype()), inside = (bytes + page - 1) / page * page;
  const std::shared_ptr<void> pages = reserve_pages(inside + 2 * page);
  WrapOptions options{.owner = pages};
  std::byte* open = static_cast<std::byte*>(pages.get()) + page;
  std::byte* first = fence == Fence::before ? open : open + inside - bytes;
  open_pages(open, inside, true);
  std::memcpy(first, values.contiguous().address(), bytes);
  if (writable) return wrap(first, values.dtype(), values.shape(), std::move(options));
  open_pages(open, inside, false);
  return wrap(static_cast<const void*>(first), values.dtype(), values.shape(), std::move(options));
}

}  // namespace spool::test
