// What the operators with subgraphs share.
//
// The last inputs of such a node are its subgraph's inputs, in order. Rules never edit a subgraph: they trace a
// transform of it into a new node.
#pragma once

#include "core/batching.hpp"
#include "graph/replay.hpp"
#include "graph/tracer.hpp"

namespace spool::detail {

/// With `free`, the sizes of the branches' results may differ, and only the branch that runs need fit its arguments.
enum class BranchShapes { same, free };

/// Two functions as subgraphs that both take `inputs`: the arguments, and then what either function captures.
struct Branches {
  Subgraph first, second;
  Vars inputs;
};
Branches trace_branches(std::string_view op, const Function& first, const Function& second, const Vars& arguments);

/// cond(), with a choice of rule for the shapes.
Vars choose(const Var& condition, const Function& if_true, const Function& if_false, const Vars& arguments,
            BranchShapes shapes);

/// An If node for subgraphs that both take `arguments`.
Vars apply_if(const Var& condition, const Subgraph& if_true, const Subgraph& if_false, const Vars& arguments,
              BranchShapes shapes);

/// The `vjp` of the call's operator, from inputs, results and cotangents in one list to a cotangent for each input.
Function rule_as_function(const Call& call);

/// Throws for a node whose gradient would have to run a kernel again, which might then give other results.
[[noreturn]] void refuse_to_repeat_effects(const Call& call);

/// The attribute with the branch of an If node that will run, if its shapes are free and that is known already.
std::optional<std::string_view> settled_branch(const Call& call);

/// How the inputs of a Scan or a While divide: the state, then the sequences, then what the body captures.
struct ScanParts {
  explicit ScanParts(const Call& call);

  std::size_t states;
  std::size_t sequences;
  /// For a While, the most steps.
  Dim length;
};

inline Vars joined(Vars front, std::span<const Var> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline Vars sublist(std::span<const Var> values, std::size_t first, std::size_t count = std::dynamic_extent) {
  const std::span<const Var> chosen = values.subspan(first, count);
  return {chosen.begin(), chosen.end()};
}

/// The types that the subgraph in `attribute` gives for these arguments, after checking its arity.
Types infer_subgraph(const Call& call, std::string_view attribute, std::span<const Var> arguments);

/// Whether any of some bools is true, or all of them, as one of rank 0.
inline Var any_of(const Var& flags) { return flags.rank() == 0 ? flags : sum(cast(flags, int64)) > 0; }
inline Var all_of(const Var& flags) { return flags.rank() == 0 ? flags : !any_of(!flags); }

/// A batch in which the examples that `selected` leaves out are copies of the first that it has. Their own inputs could
/// make a subgraph fail, or put a NaN into the gradient of an unmapped input even under a cotangent of zero.
Vars with_stand_ins(const Var& selected, Vars inputs, std::span<const bool> mapped);

/// Assigns `values`, in order, to the wanted positions of `gradients`.
void distribute(std::span<const Var> values, std::span<const bool> wanted, std::span<Var> gradients);

}  // namespace spool::detail
