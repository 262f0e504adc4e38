// Which values of a graph belong to a derivative. A graph does not record that, but the chain rule's operators show it.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

enum class Role : std::uint8_t {
  /// One of a function's own values, which keep IEEE's NaN, infinity and signed zero.
  value,
  /// A tangent or a cotangent, or something computed from only those and constants.
  derivative,
  /// A derivative whose chain starts from a constant with zeros in it, as a Jacobian's does. Many of its elements are
  /// likely
  /// to vanish once each is computed by itself.
  seeded,
};

/// By value.
std::vector<Role> find_roles(const GraphData& graph);

}  // namespace spool::detail
