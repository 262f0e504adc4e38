// Whether a node is faster as scalar code in the interpreter than in its own kernel.
//
// No operator states its cost. The node is emitted on trial with its loops unrolled, and the instructions are counted.
#pragma once

#include <unordered_map>

#include "kernel/builder.hpp"
#include "op/op_def.hpp"

namespace spool::detail {

inline constexpr ir::Target kInterpreter{.widens = true, .in_process = true};

/// The most elements in a value that scalar code keeps in registers.
inline constexpr std::int64_t kMaxScalarElements = 16;

/// How many iterations of a node's loops scalar code unrolls. A node that has more is not small.
inline constexpr std::int64_t kMaxUnrolledIterations = 128;

/// For tests: while it is set, this thread compiles every node that has an `emit` as scalar code, however large.
extern thread_local bool force_scalar_code;

class ScalarCosts {
 public:
  /// As FusionPolicy::scalar_penalty, for a call that is no control flow.
  std::optional<int> penalty(const Call& call, const Types& results);

 private:
  /// By a hash of the call. A collision could only make a plan slower.
  std::unordered_map<std::size_t, std::optional<int>> known_;
};

}  // namespace spool::detail
