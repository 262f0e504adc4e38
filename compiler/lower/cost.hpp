// Whether a node is faster as scalar code than in its own kernel.
//
// No operator states its cost. The node is emitted on trial with its loops unrolled, and the instructions are counted.
#pragma once

#include <unordered_map>

#include "lower/profile.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

/// For tests: while it is set, this thread compiles every node that has an `emit` as scalar code, however large.
extern thread_local bool force_scalar_code;

class ScalarCosts {
 public:
  explicit ScalarCosts(const ScalarProfile& profile) : profile_(profile) {}

  /// As FusionPolicy::scalar_penalty, for a call that is no control flow.
  std::optional<int> penalty(const Call& call, const Types& results);
  /// As FusionPolicy::rows_pay.
  bool rows_pay(const Schedule& schedule, const Group& group);

 private:
  bool calls_math(const Call& pointwise);

  ScalarProfile profile_;
  std::unordered_map<const OpDef*, bool> calls_math_;
  /// By a hash of the call. A collision could only make a plan slower.
  std::unordered_map<std::size_t, std::optional<int>> known_;
};

}  // namespace spool::detail
