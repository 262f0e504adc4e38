// From a DType to code for its C++ type, and conversion between the types.
#pragma once

#include <limits>
#include <optional>
#include <spool/detail/wrapping.hpp>
#include <spool/dtype.hpp>

namespace spool::detail {

inline constexpr int kTypeCount = 5;
inline constexpr DType kAllTypes[kTypeCount] = {float32, float64, int32, int64, boolean};

constexpr int index_of(DType dtype) { return static_cast<int>(dtype); }

std::optional<DType> parse_dtype(std::string_view name);

/// Calls `body` with a zero of the C++ type, as in `visit(dtype, [&]<class T>(T) { … })`.
template <class Body>
decltype(auto) visit(DType dtype, const Body& body) {
  switch (dtype) {
    case float32: return body(float{});
    case float64: return body(double{});
    case int32: return body(std::int32_t{});
    case int64: return body(std::int64_t{});
    default: return body(bool{});
  }
}

template <class Body>
decltype(auto) visit_float(DType dtype, const Body& body) {
  if (dtype == float32) return body(float{});
  return body(double{});
}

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
