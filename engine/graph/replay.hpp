// Applying a graph's nodes again, under whatever interpreters are active.
#pragma once

#include <map>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Checks arguments against a graph's inputs: their number, types and shapes, and that one name is one size.
void check_arguments(const GraphData& graph, std::span<const Var> arguments);

/// The device on which a graph runs for these arguments: its own, or else theirs, or else the ambient one. Throws if an
/// argument or a parameter is on a device that cannot be mixed with that.
Device device_for(const GraphData& graph, std::span<const Var> arguments);

/// Applies a graph's nodes, and can do so many times. It skips dead nodes, and frees each value after its last use.
class Replay {
 public:
  /// Sees each value as it is bound, and may replace it.
  using Observer = std::function<void(ValueId, Var&)>;

  explicit Replay(const GraphData& graph);

  /// Gives the outputs, and applies the updates. The arguments are not checked.
  Vars operator()(std::span<const Var> arguments, const Observer& observe = {}) const;

 private:
  const GraphData& graph_;
  std::vector<bool> live_;
  /// For each value, the last node that reads it.
  std::vector<std::uint32_t> last_use_;
};

/// A subgraph as a function. Its declared sizes are not checked, so that it can be traced again at others.
Function as_function(Subgraph graph);

}  // namespace spool::detail
