// Arrays of numbers, which know nothing of derivatives.
#pragma once

#include <initializer_list>
#include <iosfwd>
#include <span>
#include <spool/detail/captures.hpp>
#include <spool/detail/counted.hpp>
#include <spool/device.hpp>
#include <spool/dtype.hpp>
#include <spool/error.hpp>
#include <spool/shape.hpp>
#include <string>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct Header;
struct TensorAccess;
void destroy_header(Counted* header) noexcept;
}  // namespace detail

template <Element T>
class Edit;

/// An N-dimensional array. A Tensor is a handle: copies and views share their elements, and clone() does not.
class Tensor {
 public:
  /// No tensor. Assign one before use.
  Tensor() = default;
  /// Another handle to the same elements.
  Tensor(const Tensor& other) noexcept : header_(other.header_) { other.note_use(); }
  /// Leaves `other` with no tensor.
  Tensor(Tensor&& other) noexcept : header_(std::move(other.header_)) { other.note_change(); }
  /// Makes this a handle to the elements of `other`. To overwrite elements, use copy_from().
  Tensor& operator=(Tensor other) noexcept {
    note_change();
    header_ = std::move(other.header_);
    return *this;
  }
  ~Tensor() { note_change(); }

  /// Whether this handle holds a tensor.
  bool defined() const {
    note_use();
    return static_cast<bool>(header_);
  }

  /// The type of the elements. Like every member below, it throws unless the handle is defined().
  DType dtype() const;
  /// The size of each axis.
  const Shape& shape() const;
  /// The number of axes.
  int rank() const { return static_cast<int>(shape().size()); }
  /// The step between neighbours along each axis, in elements. It is zero along a broadcast axis.
  const Shape& strides() const;
  /// The number of elements.
  std::int64_t size() const;
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const;
  /// Whether the elements may be written: this is no broadcast view, and does not wrap const memory.
  bool is_writable() const;
  /// Where the first element is, in the memory of device(). strides() lead from there to the others.
  const void* address() const;

  /// Where the elements are. Views, copies and casts stay there.
  Device device() const;
  /// This tensor if it is on `target`, or else a contiguous copy there.
  Tensor to(Device target) const;

  /// The elements in row-major order. Throws unless the tensor is contiguous, on the CPU and of exactly the type T.
  template <Element T>
  std::span<const T> data() const {
    return {static_cast<const T*>(elements(dtype_of<T>)), static_cast<std::size_t>(size())};
  }
  /// Write access to the elements, for as long as the result lives. Throws like data(), and unless is_writable().
  template <Element T>
  Edit<T> edit() {
    return Edit<T>(*this);
  }
  /// One element, converted to T. A negative index counts from the end. Throws for one that is out of range.
  template <Element T = double>
  T at(const Shape& index) const;
  /// The only element, converted to T. Throws unless there is exactly one.
  template <Element T = double>
  T item() const;
  /// All elements in row-major order, converted to T.
  template <Element T = double>
  std::vector<T> to_vector() const;

  /// Overwrites the elements with those of `source`, which has the same type and shape, on any device.
  void copy_from(const Tensor& source);
  /// A contiguous copy.
  Tensor clone() const;
  /// This tensor if it is contiguous, or else a copy.
  Tensor contiguous() const;
  /// A copy in another type. Floats round to the nearest of a narrower float type. They saturate at an integer type's
  /// limits, and NaN becomes 0.
  Tensor cast(DType dtype) const;

  /// The same elements under another shape: a view where the strides allow it, or else a copy. Throws unless the number
  /// of elements stays the same.
  Tensor reshaped(const Shape& target) const;
  /// A view whose axis i is this tensor's axis `order[i]`.
  Tensor transposed(const Axes& order) const;
  /// A view of the positions [start, end) along one axis.
  Tensor sliced(int axis, std::int64_t start, std::int64_t end) const;
  /// A read-only view that repeats the elements by NumPy's rules.
  Tensor broadcast_to(const Shape& target) const;

 private:
  friend struct detail::TensorAccess;
  friend class Var;
  template <Element T>
  friend class Edit;

  // These tell compile(f) which handles `f` uses, because its plan is stale once one of them is reassigned.
  void note_use() const noexcept {
    if (detail::open_capture_logs.load(std::memory_order_relaxed) != 0) [[unlikely]]
      detail::watch_handle(*this);
  }
  void note_change() noexcept {
    if (watched_) [[unlikely]]
      detail::handle_changes(*this);
  }

  const void* elements(DType expected) const;
  void* begin_edit(DType expected);
  void end_edit() noexcept;

  detail::Shared<detail::Header, detail::destroy_header> header_;
  mutable bool watched_ = false;
};

/// A writable span over a tensor. Tapes assume that the elements are written only while an Edit lives, so do not keep
/// its pointers for longer.
template <Element T>
class Edit : public std::span<T> {
 public:
  /// The same as `tensor.edit<T>()`.
  explicit Edit(Tensor& tensor)
      : std::span<T>(static_cast<T*>(tensor.begin_edit(dtype_of<T>)), static_cast<std::size_t>(tensor.size())),
        tensor_(tensor) {}
  Edit(const Edit&) = delete;
  Edit& operator=(const Edit&) = delete;
  ~Edit() { tensor_.end_edit(); }

 private:
  Tensor tensor_;
};

/// A tensor with every element set to `value`.
Tensor full(const Shape& shape, double value, DType dtype = float32);
/// A tensor of zeros.
inline Tensor zeros(const Shape& shape, DType dtype = float32) { return full(shape, 0, dtype); }
/// A tensor of ones.
inline Tensor ones(const Shape& shape, DType dtype = float32) { return full(shape, 1, dtype); }

namespace detail {
/// An uninitialised tensor, after checking that `count` values fill `shape`.
Tensor allocate_for(std::size_t count, DType dtype, const Shape& shape);
}  // namespace detail

/// A copy of row-major `values` under `shape`. Throws unless they fill it exactly.
template <Element T>
Tensor tensor(const std::vector<T>& values, const Shape& shape) {
  Tensor result = detail::allocate_for(values.size(), dtype_of<T>, shape);
  std::copy(values.begin(), values.end(), result.edit<T>().begin());
  return result;
}
/// A vector.
template <Element T>
Tensor tensor(const std::vector<T>& values) {
  return tensor<T>(values, {static_cast<std::int64_t>(values.size())});
}
/// A vector: `tensor<float>({1, 2, 3})`.
template <Element T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor<T>(std::vector<T>(values));
}
/// A matrix, row by row: `matrix<float>({{1, 2}, {3, 4}})`. Throws if the rows differ in length.
template <Element T>
Tensor matrix(std::initializer_list<std::initializer_list<T>> rows) {
  const std::size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
  std::vector<T> values;
  for (const auto& row : rows) {
    if (row.size() != columns) throw Error("matrix: the rows differ in length");
    values.insert(values.end(), row);
  }
  return tensor<T>(values, {static_cast<std::int64_t>(rows.size()), static_cast<std::int64_t>(columns)});
}
/// A tensor of rank 0.
template <Element T>
Tensor scalar(T value);

/// The elements as nested lists, with the middle of a large tensor left out.
std::string to_string(const Tensor& tensor);
/// Writes what to_string() gives.
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace spool
SPOOL_API_END
