// Functions that assign to parameters inside scan, while_loop, cond and checkpoint.
//
// A subgraph has no parameters. So the value that such a function assigns becomes a further result of its node, or a
// further state of a loop, and the parameter is assigned once the node has been applied.
#pragma once

#include "control/subgraphs.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail {

/// A traced function and what it assigns.
struct AssigningClosure {
  /// Its last outputs are the new values of `assigned`.
  Closure closure;
  /// Each is also one of the captures.
  Vars assigned;

  std::size_t results() const { return closure.graph->outputs.size() - assigned.size(); }

  /// The function's results, and then the new value of each of `parameters`, given their `values`. They include all
  /// that it assigns. Nothing is written.
  Vars call_with(const Vars& arguments, const Vars& parameters, const Vars& values) const;
  /// The same as calling the function itself.
  Vars operator()(const Vars& arguments) const;
};

/// As trace_closure(), which refuses assignments. Throws if a gradient could reach a parameter that `f` assigns.
AssigningClosure trace_assigning(const Function& f, const std::vector<Tensor>& types);

/// trace_branches(), for functions that are traced already.
Branches pair_branches(std::string_view op, const Closure& one, const Closure& other, const Vars& arguments);

/// The parameters that either function assigns.
Vars assigned_by_either(const AssigningClosure& one, const AssigningClosure& other);

/// The parameters' present values, which a tape can keep while the parameters are assigned.
Vars snapshots_of(const Vars& parameters);

/// Assigns the results from position `first` on to `parameters`, and gives the other results.
Vars assign_results(Vars results, std::size_t first, const Vars& parameters);

/// Applies `loop` to a step and a state in which what `step` assigns follows `state`. It gives the last state and then
/// the stacked results, and so does this.
Vars with_assigned_as_state(const AssigningClosure& step, const Vars& state,
                            FunctionRef<Vars(const Function&, const Vars&)> loop);

}  // namespace spool::detail
