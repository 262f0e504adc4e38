// The operator While, taken apart for its rules.
//
// Its first state is a bool, which says whether to take another step. So the condition is part of the body, as in
// ONNX's Loop, and to an analysis the node is a Scan without sequences that may stop early.
#pragma once

#include <optional>

#include "control/subgraphs.hpp"

namespace spool::detail {

struct WhileLoop {
  /// From the state and the captures to the next state, and then any results to stack.
  Function body;
  Vars state, captures;
  /// Also the length of the stacked results, whose rows are zero from the last step on.
  std::int64_t max_steps;
  /// The error for a loop that would go on after `max_steps`. Without one it just stops.
  std::optional<std::string> message;

  static WhileLoop of(const Call& call);

  /// Applies a While node, and gives the last state and the stacked results. `body` may capture more values.
  Vars run() const;
};

/// Abstract tensors for a loop's state. They leave out known elements, which change from step to step.
std::vector<Tensor> state_types(std::span<const Var> state);

/// The rules of While.
void while_vjp(const Backward& call, std::span<Var> gradients);
void while_jvp(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents);
Vars batch_while(const Batched& call);

}  // namespace spool::detail
