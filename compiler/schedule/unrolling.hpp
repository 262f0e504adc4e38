// Which nodes are worth computing element by element, judged by their size and their kind alone.
#pragma once

#include "runtime/function_ref.hpp"
#include "schedule/schedule.hpp"

namespace spool::detail {

class Unrolling {
 public:
  Unrolling(const Schedule& schedule, const UnrollLimits& limits) : schedule_(schedule), limits_(limits) {}

  /// Whether the node should join a group that computes each element by itself. `in_group` tells which inputs that
  /// group computes. In a loop over several rows, sizes count for one row.
  bool suits(const Node& node, Dim rows, FunctionRef<bool(ValueId)> in_group) const;

  /// Counts a node that has joined such a group against the limit for the whole graph, or takes that back.
  void spend(const Node& node, Dim rows) { spent_ += elements_of(node.first_output, rows); }
  void refund(const Node& node, Dim rows) { spent_ -= elements_of(node.first_output, rows); }

 private:
  std::int64_t elements_of(ValueId id, Dim rows) const;

  const Schedule& schedule_;
  UnrollLimits limits_;
  std::int64_t spent_ = 0;
};

}  // namespace spool::detail
