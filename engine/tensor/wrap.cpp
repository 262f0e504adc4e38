// Checking a caller's description of its memory.
#include <cstdlib>
#include <limits>
#include <spool/dlpack.hpp>  // Unused here, but the build must check its switch over the types.
#include <spool/wrap.hpp>

#include "runtime/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

namespace spool {
namespace detail {
namespace {

// The largest offset allowed. It is small enough that no kernel's arithmetic on offsets overflows a ptrdiff_t.
constexpr std::int64_t kMaxReach = std::numeric_limits<std::ptrdiff_t>::max() / 16;

// Validates the caller's strides. The stride of an axis of size 1 is never used and may be anything, so it is set to
// zero.
Shape checked_strides(const Shape& shape, const Shape& given) {
  const bool empty = checked_size(shape) == 0;
  Shape strides = given.empty() ? contiguous_strides(shape) : given;
  if (strides.size() != shape.size())
    fail("wrap: shape {} needs {} strides, not {}", shape, shape.size(), given.size());
  std::int64_t room = kMaxReach;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t steps = empty ? 0 : shape[axis] - 1;
    if (steps == 0) {
      strides[axis] = 0;
    } else if (strides[axis] > room / steps || strides[axis] < -room / steps) {
      fail("wrap: shape {} with a stride of {} reaches past any memory", shape, strides[axis]);
    }
    room -= std::abs(strides[axis]) * steps;
  }
  return strides;
}

// Whether two positions may share an address. They cannot if each axis's stride exceeds the extent of all the axes with
// smaller strides, as in any slice or transpose of a dense array.
bool may_repeat_elements(const Shape& shape, const Shape& strides) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t step = std::abs(strides[axis]);
    std::int64_t reach = 0;
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other != axis && std::abs(strides[other]) <= step) reach += std::abs(strides[other]) * (shape[other] - 1);
    }
    if (shape[axis] > 1 && step <= reach) return true;
  }
  return false;
}

void check_address(const void* data, DType dtype, const Shape& shape, const Shape& strides) {
  if (!data) fail("wrap: the address of {} is null", describe(dtype, shape));
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::size_t alignment = visit_any(dtype, []<class T>(T) { return alignof(T); });
  if (address % alignment != 0)
    fail("wrap: the address is not aligned to the {} bytes that {} needs", alignment, dtype);
  const OffsetRange offsets = offset_range(shape, strides);
  const std::size_t width = size_of(dtype);
  if (static_cast<std::uintptr_t>(-offsets.begin) >= address / width ||
      static_cast<std::uintptr_t>(offsets.end) > ~address / width) {
    fail("wrap: shape {} with strides {} reaches past any memory", shape, strides);
  }
}

Tensor wrap_as(Ownership ownership, const void* data, DType dtype, const Shape& shape, WrapOptions options) {
  if (index_of(dtype) >= kTypeCount) fail("wrap: {} is not the number of a type", index_of(dtype));
  const Shape strides = checked_strides(shape, options.strides);
  if (product(shape) != 0) {
    check_address(data, dtype, shape, strides);
    if (may_repeat_elements(shape, strides)) ownership = Ownership::read_only;
  }
  return make_borrowed(ownership, const_cast<void*>(data), dtype, shape, strides, std::move(options.owner));
}

}  // namespace

void check_fits_span(const Shape& shape, const Shape& strides, std::size_t count) {
  const OffsetRange offsets = offset_range(shape, checked_strides(shape, strides));
  if (strides.empty() && std::cmp_not_equal(offsets.end, count))
    fail("wrap: shape {} needs {} values, but the span has {}", shape, offsets.end, count);
  if (offsets.begin < 0 || std::cmp_greater(offsets.end, count))
    fail("wrap: shape {} with strides {} reaches outside the span of {} values", shape, strides, count);
}

}  // namespace detail

Tensor wrap(void* data, DType dtype, const Shape& shape, WrapOptions options) {
  return detail::wrap_as(detail::Ownership::borrowed, data, dtype, shape, std::move(options));
}

Tensor wrap(const void* data, DType dtype, const Shape& shape, WrapOptions options) {
  return detail::wrap_as(detail::Ownership::read_only, data, dtype, shape, std::move(options));
}

}  // namespace spool
