// One step for a group of pointwise nodes and reductions over one shape.
#pragma once

#include "schedule/step.hpp"

namespace spool::detail {

struct Group {
  Shape shape;
  /// In topological order.
  std::vector<const Node*> nodes;
  /// The members' values that something outside the group reads, in the same order.
  std::vector<ValueId> results;
  /// Whether every value is one element. Their shapes may then differ in rank.
  bool scalar = false;
};

/// A tile program.
Step fuse_tiles(const Schedule& schedule, const Group& group);

/// Register code, for a group in which every value is one element.
Step fuse_scalars(const Schedule& schedule, const Group& group);

}  // namespace spool::detail
