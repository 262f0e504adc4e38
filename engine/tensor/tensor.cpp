#include <spool/tensor.hpp>

#include "runtime/text.hpp"
#include "tensor/captures.hpp"
#include "tensor/device_memory.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

namespace spool {

using namespace detail;

namespace {

const Header& checked(const Tensor& tensor) {
  if (!tensor.defined()) fail("this Tensor or Var holds nothing: it was default-constructed or moved from");
  return header(tensor);
}

template <class T>
T read(const Tensor& tensor, std::int64_t offset) {
  note_read(tensor);
  if (!header(tensor).device.is_cpu()) return read<T>(make_view(tensor, {}, {{}, offset}).to(Device()), 0);
  return visit_any(tensor.dtype(), [&]<class Stored>(Stored) { return convert<T>(elements<Stored>(tensor)[offset]); });
}

bool is_broadcast(const Header& own) {
  for (std::size_t axis = 0; axis < own.shape.size(); ++axis) {
    if (own.strides[axis] == 0 && own.shape[axis] > 1) return true;
  }
  return false;
}

void require_span(const Tensor& tensor, DType expected) {
  if (!tensor.device().is_cpu()) {
    fail("the tensor is on {}, where the host cannot reach its elements: use to(), to_vector() or copy_from()",
         tensor.device().name());
  }
  if (tensor.dtype() != expected)
    fail("the tensor holds {}, not {}: use cast() or to_vector()", tensor.dtype(), expected);
  if (!tensor.is_contiguous()) fail("the tensor is a view with gaps or reordered axes: call contiguous() first");
}

void require_writable(const Header& own) {
  if (!own.contiguous && is_broadcast(own)) fail("cannot write to a broadcast view");
  if (own.ownership == Ownership::read_only)
    fail("cannot write to a read-only tensor: it wraps const memory, or elements that overlap. Write to a clone()");
}

}  // namespace

DType Tensor::dtype() const { return checked(*this).dtype; }
const Shape& Tensor::shape() const { return checked(*this).shape; }
const Shape& Tensor::strides() const { return checked(*this).strides; }
std::int64_t Tensor::size() const { return checked(*this).size; }
bool Tensor::is_contiguous() const { return checked(*this).contiguous; }
bool Tensor::is_writable() const {
  return checked(*this).ownership != Ownership::read_only && !is_broadcast(header(*this));
}
const void* Tensor::address() const {
  const void* first = checked(*this).data;
  note_read(*this);
  return first;
}
Device Tensor::device() const { return checked(*this).device; }

Tensor Tensor::to(Device target) const { return device() == target ? *this : copy_to(*this, target); }

const void* Tensor::elements(DType expected) const {
  require_span(*this, expected);
  return address();
}

void* Tensor::begin_edit(DType expected) {
  require_span(*this, expected);
  require_writable(header(*this));
  // An Edit can also read, so compile(f) must log the tensor. The traced function's own writes do not make its plan
  // stale.
  if (context.captures) context.captures->add_edit(*this);
  ++owner(*this).editors;
  mark_written(*this);
  return header_->data;
}

void Tensor::end_edit() noexcept {
  mark_written(*this);
  --owner(*this).editors;
}

template <Element T>
T Tensor::at(const Shape& index) const {
  if (index.size() != shape().size()) fail("index {} does not have the rank of shape {}", index, shape());
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const std::int64_t extent = shape()[axis];
    if (index[axis] < -extent || index[axis] >= extent) fail("index {} is outside shape {}", index, shape());
    offset += (index[axis] + (index[axis] < 0 ? extent : 0)) * strides()[axis];
  }
  return read<T>(*this, offset);
}

template <Element T>
T Tensor::item() const {
  if (size() != 1) fail("item() needs exactly one element, but the shape is {}", shape());
  return read<T>(*this, 0);
}

template <Element T>
std::vector<T> Tensor::to_vector() const {
  if (!device().is_cpu()) return to(Device()).to_vector<T>();
  const Tensor converted = dtype() == dtype_of<T> ? contiguous() : cast(dtype_of<T>);
  return {converted.data<T>().begin(), converted.data<T>().end()};
}

void Tensor::copy_from(const Tensor& source) {
  if (source.dtype() != dtype() || source.shape() != shape()) {
    fail("cannot copy {} into {}", describe(source.dtype(), source.shape()), describe(dtype(), shape()));
  }
  require_writable(header(*this));
  const Tensor separate = may_alias(source, *this) ? source.clone() : source;
  // Change the version first, because a download that throws may already have written some elements.
  mark_written(*this);
  copy_elements(separate, *this);
}

Tensor Tensor::clone() const { return copy_to(*this, device()); }

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::cast(DType dtype) const {
  const bool on_host = device().is_cpu();
  note_read(*this);
  if (!on_host) return dtype == header_->dtype ? clone() : memory_of(device()).cast(*this, dtype);
  const Tensor source = contiguous();
  Tensor result = allocate(dtype, shape());
  visit_any(source.dtype(), [&]<class From>(From) {
    visit_any(dtype, [&]<class To>(To) {
      const From* from = detail::elements<From>(source);
      std::transform(from, from + size(), detail::elements<To>(result), [](From x) { return convert<To>(x); });
    });
  });
  return result;
}

Tensor Tensor::reshaped(const Shape& target) const {
  const bool negative = std::any_of(target.begin(), target.end(), [](Dim dim) { return dim < 0; });
  if (negative || product(target) != size()) fail("cannot reshape {} to {}", shape(), target);
  if (auto steps = reshape_strides(shape(), strides(), target)) return make_view(*this, target, {*steps});
  return clone().reshaped(target);
}

Tensor Tensor::transposed(const Axes& order) const {
  const auto axes = as_permutation(order, shape().size());
  if (!axes) fail("{} is not an order of the axes of shape {}", order, shape());
  return make_view(*this, permuted(shape(), *axes), {permuted(strides(), *axes)});
}

Tensor Tensor::sliced(int axis, std::int64_t start, std::int64_t end) const {
  if (axis < -rank() || axis >= rank()) fail("axis {} is out of range for shape {}", axis, shape());
  const int resolved = axis + (axis < 0 ? rank() : 0);
  Shape sliced_shape = shape();
  if (start < 0 || start > end || end > sliced_shape[resolved]) {
    fail("[{}, {}) is outside axis {} of shape {}", start, end, axis, shape());
  }
  sliced_shape[resolved] = end - start;
  return make_view(*this, sliced_shape, {strides(), start * strides()[resolved]});
}

Tensor Tensor::broadcast_to(const Shape& target) const {
  if (broadcast(shape(), target) != target) fail("shape {} does not broadcast to {}", shape(), target);
  return make_view(*this, target, {broadcast_strides(shape(), strides(), target)});
}

Tensor full(const Shape& shape, double value, DType dtype) {
  Tensor tensor = allocate(dtype, shape);
  visit_any(dtype, [&]<class T>(T) { std::fill_n(elements<T>(tensor), tensor.size(), convert<T>(value)); });
  return tensor;
}

// GCC takes a function template's visibility from its definition.
SPOOL_API_BEGIN
template <Element T>
Tensor scalar(T value) {
  Tensor tensor = allocate_scalar(dtype_of<T>);
  *elements<T>(tensor) = value;
  return tensor;
}

#define SPOOL_INSTANTIATE(T)                            \
  template T Tensor::at<T>(const Shape&) const;         \
  template T Tensor::item<T>() const;                   \
  template std::vector<T> Tensor::to_vector<T>() const; \
  template Tensor scalar<T>(T)
SPOOL_INSTANTIATE(float);
SPOOL_INSTANTIATE(double);
SPOOL_INSTANTIATE(std::int32_t);
SPOOL_INSTANTIATE(std::int64_t);
SPOOL_INSTANTIATE(bool);
SPOOL_INSTANTIATE(Float16);
SPOOL_INSTANTIATE(BFloat16);
SPOOL_INSTANTIATE(std::int8_t);
SPOOL_INSTANTIATE(std::uint8_t);
static_assert(kTypeCount == 9, "instantiate these for each element type");
SPOOL_API_END

}  // namespace spool
