// Lets fmt print tensors, Vars, types, Reals and Duals, as in `fmt::print("{}", x)`. Scalars take the format
// specifications of a double.
#pragma once

#include <fmt/format.h>

#include <spool/var.hpp>

SPOOL_API_BEGIN
namespace spool {
class Real;
template <class T, std::size_t Lanes>
class Dual;
}  // namespace spool
SPOOL_API_END

namespace spool::detail {

struct NumberFormatter : fmt::formatter<double> {
  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<double>::format(static_cast<double>(value), context);
  }
};

struct ToStringFormatter : fmt::formatter<std::string_view> {
  template <class T, class Context>
  auto format(const T& value, Context& context) const {
    return fmt::formatter<std::string_view>::format(spool::to_string(value), context);
  }
};

}  // namespace spool::detail

/// `fmt::print("{}", x)` prints what to_string(x) gives.
template <>
struct fmt::formatter<spool::Tensor> : spool::detail::ToStringFormatter {};
template <>
struct fmt::formatter<spool::Var> : spool::detail::ToStringFormatter {};
template <>
struct fmt::formatter<spool::DType> : spool::detail::ToStringFormatter {};

/// Scalars print their values, and take a double's format specifications.
template <>
struct fmt::formatter<spool::Real> : spool::detail::NumberFormatter {};
template <class T, std::size_t Lanes>
struct fmt::formatter<spool::Dual<T, Lanes>> : spool::detail::NumberFormatter {};
