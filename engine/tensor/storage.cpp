#include "tensor/storage.hpp"

#include "runtime/buffer_pool.hpp"
#include "runtime/text.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kHeaderBytes = align_up(sizeof(Header));
static_assert(kHeaderBytes <= 192, "every value pays for a larger header");
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

using KeepAlive = std::shared_ptr<const void>;

// Inlining this makes the size class of a view or a scalar a compile-time constant.
SPOOL_ALWAYS_INLINE inline Tensor make_header(DType dtype, std::size_t element_bytes) {
  const std::size_t bytes = kHeaderBytes + element_bytes;
  const Allocation buffer = acquire_buffer(bytes);
  return TensorAccess::make(HeaderHandle(new (buffer.data) Header(dtype, bytes, buffer.source)));
}

std::byte* after(Header& own) { return reinterpret_cast<std::byte*>(&own) + kHeaderBytes; }

SPOOL_ALWAYS_INLINE inline Tensor make_owner(DType dtype, std::int64_t size) {
  Tensor tensor = make_header(dtype, size * size_of(dtype));
  Header& own = header(tensor);
  own.size = size;
  own.data = after(own);
  return tensor;
}

// Releases elements that are not in the header's own buffer: wrapped memory, or memory on a device.
SPOOL_NOINLINE void release_elements(Header& own) noexcept {
  if (own.base) return;
  if (own.device.is_cpu()) return std::destroy_at(reinterpret_cast<KeepAlive*>(after(own)));
  std::destroy_at(reinterpret_cast<DeviceBuffer*>(after(own)));
}

}  // namespace

void destroy_header(Counted* counted) noexcept {
  auto* own = static_cast<Header*>(counted);
  const std::size_t bytes = own->buffer_bytes;
  const Allocation buffer{own, own->buffer_source};
  if (own->ownership != Ownership::own || !own->device.is_cpu()) release_elements(*own);
  delete own->extras.load(std::memory_order_relaxed);
  own->~Header();
  release_buffer(buffer, bytes);
}

bool has_keep_alive(const Tensor& owner) {
  return is_borrowed(owner) && reinterpret_cast<KeepAlive*>(after(header(owner)))->use_count() > 0;
}

bool may_alias(const Tensor& a, const Tensor& b) {
  if (&owner(a) == &owner(b)) return true;
  if ((!is_borrowed(a) && !is_borrowed(b)) || header(a).device != header(b).device) return false;
  const auto bytes_of = [](const Header& own) {
    const OffsetRange offsets = own.data ? offset_range(own.shape, own.strides) : OffsetRange();
    const auto width = static_cast<std::int64_t>(size_of(own.dtype));
    return std::pair(own.data + offsets.begin * width, own.data + offsets.end * width);
  };
  const auto [a_begin, a_end] = bytes_of(header(a));
  const auto [b_begin, b_end] = bytes_of(header(b));
  return std::less()(a_begin, b_end) && std::less()(b_begin, a_end);
}

std::int64_t checked_size(const Shape& shape) {
  for (const Dim dim : shape) {
    if (dim < 0) fail("shape {} has a negative size", shape);
  }
  const std::int64_t size = product(shape);
  if (size > kMaxElements) fail("shape {} has too many elements", shape);
  return size;
}

Tensor allocate_scalar(DType dtype) { return make_owner(dtype, 1); }

Tensor allocate(DType dtype, const Shape& shape) {
  Tensor tensor = make_owner(dtype, checked_size(shape));
  header(tensor).shape = shape;
  header(tensor).strides = contiguous_strides(shape);
  return tensor;
}

void require_type_on(Device device, DType dtype) {
  if (!device.is_cpu() && is_narrow(dtype)) fail("only the CPU holds {}: cast it before it goes to a GPU", dtype);
}

Tensor allocate(DType dtype, const Shape& shape, Device device) {
  if (device.is_cpu()) return allocate(dtype, shape);
  require_type_on(device, dtype);
  Tensor tensor = make_header(dtype, sizeof(DeviceBuffer));
  Header& own = header(tensor);
  own.size = checked_size(shape);
  own.shape = shape;
  own.strides = contiguous_strides(shape);
  own.data = (new (after(own)) DeviceBuffer(device, byte_size(tensor)))->data();
  own.device = device;
  return tensor;
}

Tensor allocate_for(std::size_t count, DType dtype, const Shape& shape) {
  if (checked_size(shape) != static_cast<std::int64_t>(count)) {
    fail("tensor: shape {} needs {} values, but {} were given", shape, product(shape), count);
  }
  return allocate(dtype, shape);
}

Tensor make_view(const Tensor& source, const Shape& shape, Layout layout) {
  const Header& viewed = header(source);
  Tensor tensor = make_header(viewed.dtype, 0);
  Header& own = header(tensor);
  own.size = checked_size(shape);
  own.data = viewed.data + (own.size == 0 ? 0 : layout.offset * static_cast<std::int64_t>(size_of(own.dtype)));
  own.ownership = viewed.ownership;
  own.device = viewed.device;
  own.base = viewed.base ? viewed.base : TensorAccess::handle(source);
  own.contiguous = is_contiguous(shape, layout.strides);
  own.shape = shape;
  own.strides = own.contiguous ? contiguous_strides(shape) : std::move(layout.strides);
  return tensor;
}

Tensor make_borrowed(Ownership ownership, void* data, DType dtype, const Shape& shape, const Shape& strides,
                     KeepAlive keep_alive) {
  Tensor tensor = make_header(dtype, sizeof(KeepAlive));
  Header& own = header(tensor);
  new (after(own)) KeepAlive(std::move(keep_alive));
  own.ownership = ownership;
  own.size = checked_size(shape);
  // An empty buffer may have a null address, but a null `data` means an abstract tensor, so use any other address.
  own.data = own.size == 0 ? after(own) : static_cast<std::byte*>(data);
  own.contiguous = is_contiguous(shape, strides);
  own.shape = shape;
  own.strides = own.contiguous ? contiguous_strides(shape) : strides;
  return tensor;
}

Tensor make_abstract(DType dtype, const Shape& shape) {
  Tensor tensor = make_header(dtype, 0);
  Header& own = header(tensor);
  own.size = is_known(shape) ? checked_size(shape) : product(shape);
  own.shape = shape;
  own.strides = contiguous_strides(shape);
  return tensor;
}

Tensor to_tensor(const Shape& values) {
  Tensor tensor = allocate(int64, {std::ssize(values)});
  std::copy(values.begin(), values.end(), elements<std::int64_t>(tensor));
  return tensor;
}

}  // namespace spool::detail
