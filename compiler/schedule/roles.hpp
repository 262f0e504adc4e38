// Which values of a graph belong to a derivative. A graph does not record that, but the chain rule's operators show it.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

struct Role {
  /// Whether it is a tangent or a cotangent, or is computed from only those and constants. Otherwise it is one of a
  /// function's own values, which keep IEEE's NaN, infinity and signed zero.
  bool is_derivative = false;
  /// Whether it stems from a constant with zeros in it, as a Jacobian does from its seeds. Many of its elements are
  /// then likely to vanish once each is computed by itself.
  bool is_seeded = false;
  /// Whether it serves only as a factor of seeded derivatives, so that it too is part of a Jacobian's code alone.
  bool is_only_slope = false;
};

/// By value.
std::vector<Role> find_roles(const GraphData& graph);

}  // namespace spool::detail
