// Tensors to and from other libraries through DLPack, with no copy. This is not part of spool.hpp.
//
// `Managed` is DLManagedTensorVersioned or DLManagedTensor, from whichever copy of dlpack.h the program has.
#pragma once

#include <spool/wrap.hpp>
#include <string>

SPOOL_API_BEGIN
namespace spool {
namespace detail::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::uint64_t kReadOnlyFlag = 1;
/// DLPack's device types. The last two are also host memory, pinned for CUDA and ROCm.
inline constexpr int kCpu = 1, kCudaHost = 3, kRocmHost = 11;

constexpr std::uint8_t type_code(DType dtype) {
  constexpr std::uint8_t kInt = 0, kUnsigned = 1, kFloat = 2, kBrainFloat = 4, kBool = 6;
  switch (dtype) {
    case float16:
    case float32:
    case float64: return kFloat;
    case bfloat16: return kBrainFloat;
    case int8:
    case int32:
    case int64: return kInt;
    case uint8: return kUnsigned;
    case boolean: return kBool;
  }
  throw Error("to_dlpack: the tensor has no valid type");
}

inline DType dtype_for(unsigned code, unsigned bits, unsigned lanes) {
  for (const TypeTraits& type : kTypeTable.rows) {
    if (code == type_code(type.dtype) && bits == 8 * type.size && lanes == 1) return type.dtype;
  }
  throw Error("from_dlpack: no tensor holds the type of code " + std::to_string(code) + ", " + std::to_string(bits) +
              " bits and " + std::to_string(lanes) + " lanes: convert it to float32, float64, int32, int64 or bool");
}

template <class Managed>
concept Versioned = requires(Managed managed) {
  managed.version;
  managed.flags;
};

}  // namespace detail::dlpack

/// A tensor over another library's elements. It takes `managed` over: the deleter runs once the tensor and its views
/// are gone, or at once if this throws.
template <class Managed>
Tensor from_dlpack(Managed* managed) {
  using namespace detail::dlpack;
  if (!managed) throw Error("from_dlpack: the tensor is null");
  WrapOptions options;
  options.owner = std::shared_ptr<Managed>(managed, [](Managed* self) {
    if (self->deleter) self->deleter(self);
  });
  bool read_only = false;
  if constexpr (Versioned<Managed>) {
    if (managed->version.major != kMajorVersion)
      throw Error("from_dlpack: the major version is " + std::to_string(managed->version.major) + ", not 1");
    read_only = (managed->flags & kReadOnlyFlag) != 0;
  }
  const auto& given = managed->dl_tensor;
  if (const int device = given.device.device_type; device != kCpu && device != kCudaHost && device != kRocmHost)
    throw Error("from_dlpack: the tensor is on a device of type " + std::to_string(device) + ": move it to the CPU");
  const DType dtype = dtype_for(given.dtype.code, given.dtype.bits, given.dtype.lanes);
  if (given.ndim < 0 || (given.ndim > 0 && !given.shape)) throw Error("from_dlpack: the tensor has no valid shape");
  const Shape shape(given.shape, given.shape + given.ndim);
  if (given.strides) options.strides = Shape(given.strides, given.strides + given.ndim);
  if (given.byte_offset > ~reinterpret_cast<std::uintptr_t>(given.data))
    throw Error("from_dlpack: the byte offset reaches past any memory");
  void* first = given.data ? static_cast<std::byte*>(given.data) + given.byte_offset : nullptr;
  return read_only ? wrap(static_cast<const void*>(first), dtype, shape, std::move(options))
                   : wrap(first, dtype, shape, std::move(options));
}

/// Lends a tensor's elements, which stay alive until the receiver calls the deleter. DLManagedTensor has no read-only
/// flag, so it refuses a tensor that is not writable.
template <class Managed>
[[nodiscard]] Managed* to_dlpack(const Tensor& tensor) {
  using namespace detail::dlpack;
  if (!tensor.device().is_cpu())
    throw Error("to_dlpack: the tensor is on " + tensor.device().name() + ": move it to the CPU with to()");
  struct Loan {
    std::shared_ptr<const void> elements;
    Shape shape, strides;
    Managed managed;
  };
  std::unique_ptr<Loan> loan(new Loan{detail::lend(tensor), tensor.shape(), tensor.strides(), {}});
  Managed& managed = loan->managed;
  if constexpr (Versioned<Managed>) {
    managed.version = {kMajorVersion, 0};
    managed.flags = tensor.is_writable() ? 0 : kReadOnlyFlag;
  } else if (!tensor.is_writable()) {
    throw Error(
        "to_dlpack: the tensor is read-only, which only DLManagedTensorVersioned can say: use that, or clone()");
  }
  auto& lent = managed.dl_tensor;
  lent.data = tensor.size() == 0 ? nullptr : const_cast<void*>(tensor.address());
  lent.device.device_type = static_cast<decltype(lent.device.device_type)>(kCpu);
  lent.ndim = tensor.rank();
  lent.dtype = {type_code(tensor.dtype()), static_cast<std::uint8_t>(8 * size_of(tensor.dtype())), 1};
  lent.shape = loan->shape.data();
  lent.strides = loan->strides.data();
  managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  managed.manager_ctx = loan.release();
  return &managed;
}

}  // namespace spool
SPOOL_API_END
