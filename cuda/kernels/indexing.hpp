// How kernels find their elements: by thread, through strides, and by type.
#pragma once

#include <cstdint>

#include "kernels/kernel.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::cuda {

/// The size of every block. At this size a thread may use all the registers that it can name.
inline constexpr int kBlockThreads = 256;

/// Each axis that remains after merging at least doubles the count, so this is enough for 2³³ - 1 elements.
inline constexpr int kMaxAxes = 32;

/// The row-major positions of a shape, and where each of N operands has them. make_walk() in rules/grid.hpp gives one.
template <int N>
struct Walk {
  struct Axis {
    std::int64_t size;
    /// They turn a division by `size` into a multiplication, for an index below 2³¹.
    std::uint32_t magic, shift;
    std::int64_t strides[N];
  };
  /// In elements.
  struct Offsets {
    std::int64_t of[N];
  };

  std::int64_t count;
  /// At least 1.
  int rank;
  /// The innermost comes first.
  Axis axes[kMaxAxes];

  SPOOL_GPU Offsets at(std::int64_t index) const {
    Offsets offsets{};
    for (int k = 0; k + 1 < rank; ++k) {
      const std::int64_t outer = count <= INT32_MAX ? quotient(index, axes[k]) : index / axes[k].size;
      for (int i = 0; i < N; ++i) offsets.of[i] += (index - outer * axes[k].size) * axes[k].strides[i];
      index = outer;
    }
    for (int i = 0; i < N; ++i) offsets.of[i] += index * axes[rank - 1].strides[i];
    return offsets;
  }

 private:
  SPOOL_GPU static std::int64_t quotient(std::uint32_t index, const Axis& axis) {
    return (static_cast<std::uint32_t>(std::uint64_t{index} * axis.magic >> 32) + index) >> axis.shift;
  }
};

#ifdef SPOOL_DEVICE_CODE

/// For `for (std::int64_t i = thread_index(); i < count; i += thread_count())`.
__device__ inline std::int64_t thread_index() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline std::int64_t thread_count() { return std::int64_t{gridDim.x} * blockDim.x; }

/// Sets an element of a buffer whose type is known only now, converting as Cast does.
template <class T>
__device__ void store_as(DType dtype, void* buffer, std::int64_t index, T value) {
  switch (dtype) {
    case float32: static_cast<float*>(buffer)[index] = convert<float>(value); break;
    case float64: static_cast<double*>(buffer)[index] = convert<double>(value); break;
    case int32: static_cast<std::int32_t*>(buffer)[index] = convert<std::int32_t>(value); break;
    case int64: static_cast<std::int64_t*>(buffer)[index] = convert<std::int64_t>(value); break;
    case boolean: static_cast<bool*>(buffer)[index] = convert<bool>(value); break;
    case float16:
    case bfloat16:
    case int8:
    case uint8: break;  // No device holds these.
  }
}

static_assert(kComputeTypeCount == 5, "store_as() and the macros below must have each element type");

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): `body` names a template.
/// From `template <class T> __device__ void body(const Arguments&)`, these define the kernels body_float32,
/// body_float64 and so on, which kernel_name() names.
#define SPOOL_FLOAT_KERNELS(body, Arguments)                       \
  SPOOL_KERNEL(body##_float32, Arguments) { body<float>(p); }      \
  SPOOL_KERNEL(body##_float64, Arguments) { body<double>(p); }
#define SPOOL_NUMERIC_KERNELS(body, Arguments)                     \
  SPOOL_FLOAT_KERNELS(body, Arguments)                             \
  SPOOL_KERNEL(body##_int32, Arguments) { body<std::int32_t>(p); } \
  SPOOL_KERNEL(body##_int64, Arguments) { body<std::int64_t>(p); }
#define SPOOL_ANY_TYPE_KERNELS(body, Arguments)                    \
  SPOOL_NUMERIC_KERNELS(body, Arguments)                           \
  SPOOL_KERNEL(body##_bool, Arguments) { body<bool>(p); }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif

}  // namespace spool::detail::cuda
