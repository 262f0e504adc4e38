// A pure graph as calls of one IR function for each step. The compiler orders the steps and plans their memory, as it
// does for a plan.
//
// Each type has an arena of its own, because C may not read one array as two types. The body of a loop or a branch is
// a Block too, whose arenas are temporaries of the step that holds it.
#pragma once

#include "op/emission.hpp"
#include "schedule/memory.hpp"

namespace spool::detail::c99 {

/// Throws if any value of the graph has a narrow type.
void refuse_narrow_types(const GraphData& graph);

class Block {
 public:
  /// The graph is specialised. Its last outputs overwrite the inputs at the positions in `updated`. Nodes that have no
  /// `emit` are added to `refused`.
  Block(GraphData graph, std::vector<std::string>& refused, std::vector<std::size_t> updated = {});

  /// The elements that it needs of a type.
  std::int64_t arena_size(DType dtype) const;
  const std::vector<bool>& may_overwrite_input() const { return memory_.may_overwrite_input; }

  /// `arenas` has an array for each of kComputeTypes.
  void emit(ir::Builder& code, std::span<const ir::Array> inputs, std::span<const ir::Array> outputs,
            std::span<const ir::Array> arenas) const;

 private:
  void add_loop(const Group& group);
  void add_single(const Node& node, std::vector<std::string>& refused);
  void add_step(Step step, ir::Function function, bool relaxes = false);
  void pass_arenas_whole(const Step& step, ir::Function& function) const;

  std::vector<std::size_t> updated_;
  Schedule schedule_;
  /// One of each for every group.
  std::vector<Step> steps_;
  std::vector<std::shared_ptr<ir::Function>> functions_;
  std::vector<bool> relaxes_;
  MemoryPlan memory_;
};

}  // namespace spool::detail::c99
