#include "tensor/storage.hpp"

#include "runtime/buffer_pool.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kHeaderBytes = align_up(sizeof(Header));
constexpr std::int64_t kMostElements = std::int64_t{1} << 56;

Tensor make_header(DType dtype, std::size_t element_bytes) {
  const std::size_t bytes = kHeaderBytes + element_bytes;
  return TensorAccess::adopt(new (acquire_buffer(bytes)) Header(dtype, bytes));
}

std::int64_t checked_size(const Shape& shape) {
  for (const Dim dim : shape) {
    if (dim < 0) fail("shape {} has a negative size", shape);
  }
  const std::int64_t size = product(shape);
  if (size > kMostElements) fail("shape {} has too many elements", shape);
  return size;
}

Tensor make_owner(DType dtype, std::int64_t size) {
  Tensor tensor = make_header(dtype, size * size_of(dtype));
  Header& own = header(tensor);
  own.size = size;
  own.data = reinterpret_cast<std::byte*>(&own) + kHeaderBytes;
  return tensor;
}

}  // namespace

void destroy_header(Counted* counted) noexcept {
  auto* own = static_cast<Header*>(counted);
  const std::size_t bytes = own->buffer_bytes;
  own->~Header();
  release_buffer(own, bytes);
}

Tensor allocate_scalar(DType dtype) { return make_owner(dtype, 1); }

Tensor allocate(DType dtype, const Shape& shape) {
  Tensor tensor = make_owner(dtype, checked_size(shape));
  header(tensor).shape = shape;
  header(tensor).strides = contiguous_strides(shape);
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
  own.base = viewed.base.defined() ? viewed.base : source;
  own.contiguous = is_contiguous(shape, layout.strides);
  own.shape = shape;
  own.strides = own.contiguous ? contiguous_strides(shape) : std::move(layout.strides);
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
