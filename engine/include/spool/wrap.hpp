// Tensors over the caller's memory, with no copy. docs/interop.md has the rules.
#pragma once

#include <memory>
#include <span>
#include <spool/tensor.hpp>
#include <type_traits>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
template <class T>
concept MaybeConstElement = Element<std::remove_const_t<T>>;

void check_fits_span(const Shape& shape, const Shape& strides, std::size_t count);

/// Keeps a tensor alive while another library uses it, and makes tapes and compiled functions check whether that
/// library has written to it.
std::shared_ptr<const void> lend(const Tensor& tensor);
}  // namespace detail

/// The layout of wrapped elements, and their owner.
struct WrapOptions {
  /// The step between neighbours along each axis, in elements. Any sign will do. The default is row-major.
  Shape strides = {};
  /// Held until the tensor and all its views are destroyed, or until wrap() throws. Give it a deleter to find out when
  /// that happens. If there is no owner, the memory must outlive the tensor and its views.
  std::shared_ptr<const void> owner = {};
};

/// A tensor whose first element is at `data`. Throws if that is misaligned, or null while there are elements.
Tensor wrap(void* data, DType dtype, const Shape& shape, WrapOptions options = {});
/// The same, read-only.
Tensor wrap(const void* data, DType dtype, const Shape& shape, WrapOptions options = {});

/// The same with the type of the pointer. It is read-only if that points to const.
template <detail::MaybeConstElement T>
Tensor wrap(T* data, const Shape& shape, WrapOptions options = {}) {
  return wrap(data, dtype_of<std::remove_const_t<T>>, shape, std::move(options));
}

/// A tensor over a span, which `shape` must fill. With strides, it need only stay inside.
template <detail::MaybeConstElement T, std::size_t Extent>
Tensor wrap(std::span<T, Extent> values, const Shape& shape, WrapOptions options = {}) {
  detail::check_fits_span(shape, options.strides, values.size());
  return wrap(values.data(), shape, std::move(options));
}
/// A vector over a span.
template <detail::MaybeConstElement T, std::size_t Extent>
Tensor wrap(std::span<T, Extent> values) {
  return wrap(values.data(), {static_cast<std::int64_t>(values.size())});
}

}  // namespace spool
SPOOL_API_END
