#pragma once

#include <fmt/format.h>

#include <spool/var.hpp>

namespace spool::detail {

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
