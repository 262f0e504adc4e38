// Loops, branches and checks that stay single nodes in a graph.
//
// Their functions are traced, so they cannot read values. They may capture any Var, and gradients reach it.
#pragma once

#include <spool/function.hpp>
#include <spool/ops/pointwise.hpp>
#include <string>

SPOOL_API_BEGIN
namespace spool {

/// How scan() steps.
struct ScanOptions {
  /// The number of steps. Needed only if there are no sequences.
  std::int64_t length = -1;
  /// Runs from the last element to the first. Stacked results keep the order of the sequences.
  bool reverse = false;
  /// Makes a gradient keep about 2√length states in place of one for each step, for one more forward pass.
  /// The length must be fixed.
  bool checkpoint = false;
};

/// What scan() gives: the last state, and the further results of every step.
struct Scanned {
  /// The state after the last step.
  Vars state;
  /// The further results of every step, each with the steps as its first axis.
  Vars stacked;
};

/// Calls `step(state…, elements…)` for each position along the first axis of `sequences`. It returns the next state,
/// with the same types and shapes, and then any further results, which are stacked along a new first axis.
Scanned scan(const Function& step, const Vars& state, const Vars& sequences, const ScanOptions& options = {});

/// The limit of while_loop().
struct WhileOptions {
  /// It is an error for the condition to hold still after this many steps.
  std::int64_t max_steps = 100000;
};

/// Replaces `state` by `step(state…)` for as long as `condition(state…)`, a one-element bool, holds. The step keeps
/// the state's types and shapes. Gives the last state. Derivatives are those of the steps that were taken.
Vars while_loop(const Function& condition, const Function& step, const Vars& state, const WhileOptions& options = {});

/// Runs one of two functions on `arguments`, as a one-element bool says. Their results have the same types and shapes.
Vars cond(const Operand& condition, const Function& if_true, const Function& if_false, const Vars& arguments = {});

/// `value` itself. Computing it, or a derivative through it, fails with `message` unless every element of the bool
/// `condition` is true: an Error is thrown, or a plan gives a Status. A graph that never uses the result drops the
/// check.
Var checked(const Operand& value, const Operand& condition, std::string message);

/// `f`, except that a gradient recomputes its intermediate values and does not keep them.
Function checkpoint(Function f);

}  // namespace spool
SPOOL_API_END
