// Small nodes, and whole loops and branches over them, as one function of the kernel IR.
//
// A pointwise node applies its formula to each element. Any other is emitted with its loops unrolled, on local arrays,
// whose stores the builder forwards to their loads. Either way only scalars are left. A subgraph is scheduled like any
// graph, and is small if that gives a single group of scalar code.
#pragma once

#include <map>

#include "lower/cost.hpp"
#include "lower/storages.hpp"
#include "op/emission.hpp"
#include "schedule/step.hpp"

namespace spool::detail {

class ScalarLowering {
 public:
  explicit ScalarLowering(const ScalarProfile& profile)
      : profile_(profile), costs_(std::make_shared<ScalarCosts>(profile)) {}

  /// Schedules a graph for the CPU.
  Schedule schedule(GraphData specialized);

  struct Lowered {
    ir::Function function;
    /// Complete but for its kernel.
    Step step;
    /// Whether the function may be, and should be, relaxed: see passes/relax.hpp.
    bool relaxes = false;
  };
  /// For a group of scalar code.
  Lowered lower(const Schedule& schedule, const Group& group);
  /// For a loop over rows. If `has_range`, one more input gives the first row and the end, as two int64s.
  Lowered lower_rows(const Schedule& schedule, const Group& group, bool has_range);

 private:
  struct Body;

  std::optional<int> penalty(const Call& call, const Types& results);
  /// Null if the subgraph is not small.
  std::shared_ptr<Body> prepare(const Emission& call, std::string_view attribute, std::span<const Tensor> inputs,
                                const Types& expected) const;
  bool fits_in_registers(const Types& types) const;

  /// `storages` already has the inputs, and any results that are too large to be locals.
  void emit_nodes(const Group& group, Storages& storages);
  void emit_on_arrays(const Node& node, const Call& call, Storages& storages);
  Lowered finish(ir::Builder& code, Step step) const;

  ScalarProfile profile_;
  /// How many subgraphs lie around this one.
  int depth_ = 0;
  std::shared_ptr<ScalarCosts> costs_;
  /// By a node's attributes, and the name of one.
  std::map<std::pair<const Attrs*, std::string_view>, std::shared_ptr<Body>> bodies_;
};

}  // namespace spool::detail
