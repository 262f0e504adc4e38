// What a Tensor points to.
//
// A tensor is one pooled buffer: a Header, then the elements. A view is a Header alone that keeps the owner of its
// elements alive. An abstract tensor has a type and perhaps symbolic sizes, but no elements: it is what Vars hold
// under trace and vmap. A borrowed tensor is a Header and whatever keeps the caller's elements alive. A tensor on a
// device is a Header and a DeviceBuffer.
#pragma once

#include <memory>
#include <spool/allocator.hpp>
#include <spool/tensor.hpp>

#include "tensor/layout.hpp"
#include "tensor/thread_mark.hpp"

namespace spool::detail {

/// Who owns the elements: spool, or the caller, whose memory may be writable or read-only.
enum class Ownership : std::uint8_t { own, borrowed, read_only };

using HeaderHandle = Shared<Header, destroy_header>;

/// What few tensors need, kept out of the Header so that it stays small. dispatch/provenance.hpp adds to it.
struct Extras {
  virtual ~Extras() = default;

  ThreadMark mark;
};

struct Header : Counted {
  DType dtype;
  bool contiguous : 1 = true;
  /// Whether this is a parameter's own header: see dispatch/parameters.hpp.
  bool is_parameter : 1 = false;
  Ownership ownership = Ownership::own;
  /// Where `data` points. The CPU in an abstract tensor.
  Device device;
  /// On the owner: changes whenever the elements may have, so that a tape can tell a saved tensor is stale.
  std::atomic<std::uint32_t> version{0};
  /// On the owner: the Edits that are open, and the loans to other libraries.
  std::atomic<std::uint32_t> editors{0};
  std::int64_t size = 1;
  /// Null in an abstract tensor.
  std::byte* data = nullptr;
  /// A view's owner. In an abstract tensor, what is known of its elements, if anything: see dispatch/inference.hpp.
  HeaderHandle base;
  /// Usually null.
  std::atomic<Extras*> extras{nullptr};
  std::size_t buffer_bytes;
  const Allocator* buffer_source;
  Shape shape;
  Shape strides;

  Header(DType type, std::size_t bytes, const Allocator* source)
      : dtype(type), buffer_bytes(bytes), buffer_source(source) {}
};

struct TensorAccess {
  static Header* header(const Tensor& tensor) { return tensor.header_.get(); }
  static bool unique(const Tensor& tensor) { return tensor.header_.unique(); }
  static bool& watched(const Tensor& tensor) { return tensor.watched_; }
  static const HeaderHandle& handle(const Tensor& tensor) { return tensor.header_; }
  static Tensor make(HeaderHandle header) {
    Tensor tensor;
    tensor.header_ = std::move(header);
    return tensor;
  }
};

inline Header& header(const Tensor& tensor) { return *TensorAccess::header(tensor); }
inline bool is_abstract(const Tensor& tensor) { return header(tensor).data == nullptr; }
inline std::size_t byte_size(const Tensor& tensor) { return header(tensor).size * size_of(header(tensor).dtype); }

/// The header that owns a concrete tensor's elements.
inline Header& owner(const Tensor& tensor) {
  Header& own = header(tensor);
  return own.base ? *own.base.get() : own;
}
/// The same as a tensor.
inline Tensor storage_of(const Tensor& tensor) {
  return TensorAccess::make(header(tensor).base ? header(tensor).base : TensorAccess::handle(tensor));
}

inline Extras* extras(const Tensor& tensor) { return header(tensor).extras.load(std::memory_order_acquire); }
inline ThreadMark recorded_mark(const Tensor& tensor) { return extras(tensor) ? extras(tensor)->mark : ThreadMark(); }

inline std::uint32_t version(const Tensor& tensor) { return owner(tensor).version.load(std::memory_order_relaxed); }
inline void mark_written(const Tensor& tensor) { owner(tensor).version.fetch_add(1, std::memory_order_relaxed); }

inline bool is_borrowed(const Tensor& tensor) { return header(tensor).ownership != Ownership::own; }

/// Whether a wrapped tensor has a WrapOptions::owner, which keeps its elements alive.
bool has_keep_alive(const Tensor& owner);

/// Whether no other Tensor shares this one's storage. Even then the elements may not be safe to overwrite, because they
/// may be the caller's memory, or be lent to another library.
inline bool is_only_handle(const Tensor& tensor) { return TensorAccess::unique(tensor) && !header(tensor).base; }

/// Whether writing to one tensor could change the other.
bool may_alias(const Tensor& a, const Tensor& b);

template <class T>
T* elements(const Tensor& tensor) {
  return reinterpret_cast<T*>(header(tensor).data);
}

/// The number of elements. Throws if no tensor can have that shape.
std::int64_t checked_size(const Shape& shape);

/// Throws if the device cannot hold the type.
void require_type_on(Device device, DType dtype);

/// A contiguous tensor whose elements are not initialised.
Tensor allocate(DType dtype, const Shape& shape);
Tensor allocate(DType dtype, const Shape& shape, Device device);
Tensor allocate_scalar(DType dtype);

Tensor make_view(const Tensor& source, const Shape& shape, Layout layout);
/// The same elements under a header of their own.
inline Tensor make_alias(const Tensor& source) { return make_view(source, source.shape(), {source.strides()}); }
/// The same elements as a plain tensor, which does not change when a parameter is assigned and has no provenance.
inline Tensor detached(const Tensor& tensor) {
  return header(tensor).is_parameter || extras(tensor) ? make_alias(tensor) : tensor;
}

Tensor make_borrowed(Ownership ownership, void* data, DType dtype, const Shape& shape, const Shape& strides,
                     std::shared_ptr<const void> keep_alive);

Tensor make_abstract(DType dtype, const Shape& shape);

/// An int64 vector, as operators take shapes and axes.
Tensor to_tensor(const Shape& values);

}  // namespace spool::detail
