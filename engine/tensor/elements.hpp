// From a DType to code for its C++ type, and conversion between the types.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <spool/detail/wrapping.hpp>
#include <spool/dtype.hpp>

namespace spool::detail {

inline constexpr int kTypeCount = static_cast<int>(std::size(kTypeTable.rows));
inline constexpr std::array<DType, kTypeCount> kAllTypes = [] {
  std::array<DType, kTypeCount> types{};
  for (int i = 0; i < kTypeCount; ++i) types[i] = kTypeTable.rows[i].dtype;
  return types;
}();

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

std::optional<DType> parse_dtype(std::string_view name);

/// The errors of visit() and visit_float().
[[noreturn]] SPOOL_COLD void fail_invalid_type(DType dtype);
[[noreturn]] SPOOL_COLD void fail_not_float(DType dtype);

/// Calls `body` with a zero of the C++ type, as in `visit(dtype, [&]<class T>(T) { … })`.
template <class Body>
decltype(auto) visit(DType dtype, const Body& body) {
  switch (dtype) {
    case float32: return body(float{});
    case float64: return body(double{});
    case int32: return body(std::int32_t{});
    case int64: return body(std::int64_t{});
    case boolean: return body(bool{});
  }
  fail_invalid_type(dtype);
}

/// The same for a float type. Throws for any other.
template <class Body>
decltype(auto) visit_float(DType dtype, const Body& body) {
  switch (dtype) {
    case float32: return body(float{});
    case float64: return body(double{});
    case int32:
    case int64:
    case boolean: break;
  }
  fail_not_float(dtype);
}

/// Chooses a value by float type, and throws for any other type. Use it in place of `dtype == float32 ? a : b`, which
/// would silently give `b` to a new type.
template <class T>
T by_float_type(DType dtype, T for_float32, T for_float64) {
  switch (dtype) {
    case float32: return for_float32;
    case float64: return for_float64;
    case int32:
    case int64:
    case boolean: break;
  }
  fail_not_float(dtype);
}

/// The distance from 1 to the next number of a float type.
inline double epsilon_of(DType dtype) { return by_float_type(dtype, 0x1p-23, 0x1p-52); }

/// static_cast, defined for every value: floats saturate at an integer's limits, and NaN becomes 0.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value != value) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= -static_cast<From>(Limits::min())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace spool::detail
