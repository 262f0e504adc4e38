// A pure graph as a run of C statements. The compiler orders its steps and plans its memory, as it does for a plan.
//
// Each type has an arena of its own, because C may not read one array as two types. The body of a loop or a branch is
// a Block too, whose arenas are temporaries of the step that holds it.
#pragma once

#include "plan/memory.hpp"
#include "program/unit.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::c99 {

/// How one step is written, once the places of its arrays are known.
struct Action {
  /// `outputs` end with the temporaries.
  std::function<void(Unit&, const Pointers& inputs, const Pointers& outputs)> write;
  Types temporaries = {};
  bool may_fail = false;
  /// The user's nodes that it stems from.
  std::string origin = {};
};

class Block {
 public:
  /// The arguments are those of a Routine. Nodes that have no C form are added to `refused`.
  Block(const GraphData& graph, std::span<const Tensor> inputs, Strings& refused,
        std::vector<std::size_t> updated = {});

  const Types& outputs() const { return outputs_; }
  /// A vector for each of kAllTypes.
  Types arenas() const;
  bool may_fail() const;
  bool may_overwrite_input(std::size_t j) const { return memory_.may_overwrite_input[j]; }

  void write(Unit& unit, const Pointers& inputs, const Pointers& outputs, const Pointers& arenas) const;

 private:
  /// Also fills in `actions_` and `outputs_`.
  Schedule schedule_steps(const GraphData& graph, std::span<const Tensor> inputs, Strings& refused);

  /// By step. One that has no elements to compute has none.
  std::map<std::size_t, Action> actions_;
  std::vector<std::size_t> updated_;
  Types outputs_;
  Schedule schedule_;
  MemoryPlan memory_;
};

Action control_flow_action(const Call& call, const Types& outputs, Strings& refused);

/// Whether a node that `specialize` leaves in a graph can be written.
bool has_c_form(const OpDef& op);

}  // namespace spool::detail::c99
