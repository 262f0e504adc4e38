// Small nodes, and whole loops and branches over them, as one function of the kernel IR.
//
// Each node is emitted with its loops unrolled, on local arrays. The builder forwards their stores to their loads,
// which leaves scalars. A subgraph is scheduled like any graph, and is small if that gives a single group of scalar
// code.
#pragma once

#include <map>

#include "lower/cost.hpp"
#include "op/emission.hpp"
#include "schedule/step.hpp"

namespace spool::detail {

class ScalarLowering {
 public:
  /// Schedules a graph for the CPU.
  Schedule schedule(GraphData specialized);

  struct Lowered {
    ir::Function function;
    /// Complete but for its kernel.
    Step step;
  };
  /// For a scalar group of that schedule.
  Lowered lower(const Schedule& schedule, const Group& group);

 private:
  struct Body;
  struct Storages;

  std::optional<int> penalty(const Call& call, const Types& results);
  /// Null if the subgraph is not small.
  std::shared_ptr<Body> prepare(const Emission& call, std::string_view attribute, std::span<const Tensor> inputs,
                                const Types& expected) const;
  /// `storages` already has the inputs, and any results that are too large to be locals.
  void emit_nodes(const Group& group, Storages& storages);

  /// How many subgraphs lie around this one.
  int depth_ = 0;
  std::shared_ptr<ScalarCosts> costs_ = std::make_shared<ScalarCosts>();
  /// By a node's attributes, and the name of one.
  std::map<std::pair<const Attrs*, std::string_view>, std::shared_ptr<Body>> bodies_;
};

}  // namespace spool::detail
