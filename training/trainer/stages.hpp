// A graph that adds values up over the processes, cut into compiled stages at those sums.
#pragma once

#include "graph/graph_data.hpp"
#include "trainer/team.hpp"

namespace spool::detail {

/// Sums that do not depend on each other travel together. So a mean's loss and gradients take one exchange, and each
/// batch norm adds a few. No plan ever waits for another process, or fails while one waits for it.
class StagedFunction {
 public:
  /// The graph has known sizes, no updates, and nodes of cluster_sum().
  explicit StagedFunction(GraphData graph);

  /// Results that come straight from the sums stay on the host. If one process throws, all do.
  Vars operator()(const Team& team, const std::function<Vars()>& arguments) const;

 private:
  struct Stage {
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::optional<Function> run;
    /// The sums that follow it.
    std::vector<const Node*> sums;
    /// The values that no later stage reads.
    std::vector<ValueId> dying;
  };

  std::shared_ptr<const GraphData> graph_;
  std::vector<Stage> stages_;
};

}  // namespace spool::detail
