// From a DType to code for its C++ type, and conversion between the types.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <spool/detail/wrapping.hpp>
#include <spool/dtype.hpp>
#include <string>
#include <vector>

#include "tensor/halves.hpp"

namespace spool::detail {

template <int Count>
inline constexpr std::array<DType, Count> kFirstTypes = [] {
  std::array<DType, Count> types{};
  for (int i = 0; i < Count; ++i) types[i] = kTypeTable.rows[i].dtype;
  return types;
}();

inline constexpr int kTypeCount = static_cast<int>(std::size(kTypeTable.rows));
inline constexpr std::array kAllTypes = kFirstTypes<kTypeCount>;
/// The types that are not narrow, which are all that kernels and the IR compute in.
inline constexpr int kComputeTypeCount = 5;
inline constexpr std::array kComputeTypes = kFirstTypes<kComputeTypeCount>;

constexpr bool is_half(DType dtype) { return traits_of(dtype).kind == TypeKind::half; }

/// The narrowest type to compute in that holds all the values of this one.
constexpr DType widened(DType dtype) { return !is_narrow(dtype) ? dtype : is_half(dtype) ? float32 : int32; }

constexpr int index_of(DType dtype) { return static_cast<int>(dtype); }

/// Whether `test` is true of every type. Code that assumes something of the types asserts it with this.
template <class Test>
constexpr bool holds_for_all_types(const Test& test) {
  for (const DType dtype : kAllTypes) {
    if (!test(dtype)) return false;
  }
  return true;
}

static_assert(holds_for_all_types([](DType dtype) { return traits_of(dtype).dtype == dtype; }),
              "kTypeTable must be in the order of DType");
static_assert(holds_for_all_types([](DType dtype) {
                return is_narrow(dtype) == (index_of(dtype) >= kComputeTypeCount);
              }),
              "the narrow types must come last");

std::optional<DType> parse_dtype(std::string_view name);
std::vector<std::string> type_names();

/// The errors of visit() and visit_float().
[[noreturn]] SPOOL_COLD void fail_not_computed(DType dtype);
[[noreturn]] SPOOL_COLD void fail_not_float(DType dtype);

/// Calls `body` with a zero of the C++ type, as in `visit(dtype, [&]<class T>(T) { … })`. Throws for a narrow type.
template <class Body>
decltype(auto) visit(DType dtype, const Body& body) {
  switch (dtype) {
    case float32: return body(float{});
    case float64: return body(double{});
    case int32: return body(std::int32_t{});
    case int64: return body(std::int64_t{});
    case boolean: return body(bool{});
    case float16:
    case bfloat16:
    case int8:
    case uint8: break;
  }
  fail_not_computed(dtype);
}

/// The same for any type, narrow ones included.
template <class Body>
decltype(auto) visit_any(DType dtype, const Body& body) {
  if (dtype == float16) return body(Float16{});
  if (dtype == bfloat16) return body(BFloat16{});
  if (dtype == int8) return body(std::int8_t{});
  if (dtype == uint8) return body(std::uint8_t{});
  return visit(dtype, body);
}

/// The same with an unsigned integer as wide as the type, for code that only moves elements.
template <class Body>
decltype(auto) visit_width(DType dtype, const Body& body) {
  static_assert(
      holds_for_all_types([](DType each) { return std::has_single_bit(size_of(each)) && size_of(each) <= 8; }));
  if (size_of(dtype) == 1) return body(std::uint8_t{});
  if (size_of(dtype) == 2) return body(std::uint16_t{});
  return size_of(dtype) == 4 ? body(std::uint32_t{}) : body(std::uint64_t{});
}

/// visit() for float32 and float64. Throws for any other type.
template <class Body>
decltype(auto) visit_float(DType dtype, const Body& body) {
  if (dtype == float32) return body(float{});
  if (dtype == float64) return body(double{});
  fail_not_float(dtype);
}

/// Chooses a value by float type, and throws for any other type. Use it in place of `dtype == float32 ? a : b`, which
/// would silently give `b` to a new type.
template <class T>
T by_float_type(DType dtype, T for_float32, T for_float64) {
  if (dtype == float32) return for_float32;
  if (dtype == float64) return for_float64;
  fail_not_float(dtype);
}

static_assert(kTypeBits<TypeKind::floating> == (type_bit(float32) | type_bit(float64)),
              "the two above lack a float type");

/// The distance from 1 to the next number of a float type.
inline double epsilon_of(DType dtype) { return by_float_type(dtype, 0x1p-23, 0x1p-52); }

/// static_cast, defined for every value: floats saturate at an integer's limits, and NaN becomes 0.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (Half<From>) {
    return convert<To>(to_float(value));
  } else if constexpr (Half<To>) {
    return to_half<To>(value);
  } else {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      using Limits = std::numeric_limits<To>;
      constexpr auto kHalfOfEnd = Limits::max() / 2 + 1;
      if (value != value) return 0;
      if (value <= static_cast<From>(Limits::min())) return Limits::min();
      if (value >= 2 * static_cast<From>(kHalfOfEnd)) return Limits::max();
    }
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): an int8 is a number
  }
}

}  // namespace spool::detail
