// From a graph that only says how its dropout and batch norm would train, to one that trains them.
#include <spool/control.hpp>
#include <spool/modes.hpp>
#include <spool/ops/index.hpp>
#include <spool/ops/random.hpp>

#include "control/while.hpp"
#include "core/builtins.hpp"
#include "graph/imported_names.hpp"
#include "modes/retrace.hpp"
#include "modes/steps.hpp"

namespace spool {
namespace detail {
namespace {

bool differs_in_training(const Node& node) {
  return is_builtin<"Dropout">(*node.op) ||
         (is_builtin<"BatchNormalization">(*node.op) && Call{*node.op, {}, node.attrs}.flag("track_running_stats"));
}

class TrainingRule {
 public:
  explicit TrainingRule(Var key) : key_(std::move(key)) {}

  Vars operator()(const Node& node, const Call& call, const Vars& /*values*/) const {
    if (!any_node(node, differs_in_training)) return as_written(call);
    if (is_builtin<"Dropout">(call.op)) return {dropout_step(call[0], key_, call.number("ratio"))};
    if (differs_in_training(node)) {
      call.require(cell_of(call[3]) && cell_of(call[4]), "track_running_stats needs statistics that are parameters");
      return {batch_norm_step(call[0], call[1], call[2], call[3], call[4], call.number("momentum"),
                              call.number("epsilon"))};
    }
    return with_subgraphs(call);
  }

 private:
  // The subgraph captures its last inputs again, so that it sees which of them are parameters.
  Function capturing(const Subgraph& graph, const Vars& captures) const {
    return [this, graph, captures](const Vars& arguments) {
      return values_at(apply_nodes(*graph, joined(arguments, captures), std::cref(*this)), graph->outputs);
    };
  }

  Vars with_subgraphs(const Call& call) const {
    switch (call.op.control_flow) {
      case ControlFlow::call: return checkpoint(capturing(call.graph("body"), call.from(0)))(Vars());
      case ControlFlow::branch:
        return choose(call[0], capturing(call.graph("then_branch"), call.from(1)),
                      capturing(call.graph("else_branch"), call.from(1)), {},
                      call.flag("same_shapes") ? BranchShapes::same : BranchShapes::free);
      case ControlFlow::loop: {
        const ScanParts parts(call);
        const Scanned results =
            scan(capturing(call.graph("body"), call.from(parts.states + parts.sequences)),
                 sublist(call.inputs, 0, parts.states), sublist(call.inputs, parts.states, parts.sequences),
                 {call.has("length") ? call.integer("length") : -1, call.flag("reverse")});
        return joined(results.state, results.stacked);
      }
      case ControlFlow::while_loop: {
        WhileLoop loop = WhileLoop::of(call);
        loop.body = capturing(call.graph("body"), std::exchange(loop.captures, {}));
        return loop.run();
      }
      // A solver may evaluate its function any number of times, and a branch of IfTraining states its own mode.
      default: return as_written(call);
    }
  }

  Var key_;
};

}  // namespace
}  // namespace detail

using namespace detail;

Graph training_graph(const Graph& graph, std::int64_t seed) {
  if (!any_node(data_of(graph), differs_in_training)) return graph;
  const EagerScope eager;
  const TrainingRule rule(parameter(split_key(seed, 1)[0], text("{}dropout", kOwnKeyPrefix)));
  return GraphAccess::make(std::make_shared<const GraphData>(retrace(data_of(graph), std::cref(rule))));
}

}  // namespace spool
