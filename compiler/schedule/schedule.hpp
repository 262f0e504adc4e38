// A specialised graph, cut into the groups of nodes that each become one step. Its views are resolved to strides.
#pragma once

#include <deque>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// A storage is named by the value that owns it. Views have none of their own.
struct Place {
  ValueId storage;
  /// In bytes.
  std::int64_t offset = 0;
};

struct Group {
  enum class Kind : std::uint8_t {
    /// One node, which has a kernel of its own.
    single,
    /// Pointwise nodes and reductions over `shape`.
    loop,
    /// Nodes so small that they become one piece of scalar code. They may read views of each other.
    scalar,
  };

  Kind kind;
  Shape shape = {};
  /// In topological order.
  std::vector<const Node*> nodes = {};
  /// The nodes' outputs that the step must store, in the same order.
  std::vector<ValueId> results = {};
};

struct Schedule {
  /// The node's call, on abstract values with their real strides. `inputs` keeps them alive.
  Call call_of(const Node& node, Vars& inputs) const;
  Types results_of(const Node& node) const;
  std::size_t bytes(ValueId storage) const { return byte_size(graph.type(storage)); }
  /// Whether every element is known to be +0.
  bool is_zero(ValueId id) const;

  /// Each of its outputs is a distinct storage that some group writes.
  GraphData graph;
  /// By value.
  std::vector<Place> places;
  /// The nodes that make values contiguous. Their outputs are the graph's last values.
  std::deque<Node> copies;
  std::vector<Group> groups;
};

/// What a back end can fuse.
struct FusionPolicy {
  bool fuses_reductions = true;
  std::size_t max_scalar_nodes = std::numeric_limits<std::size_t>::max();
  /// Gives about how many instructions that
  /// would lose beside the node's own kernel, or nothing if the node cannot be scalar code.
  std::function<std::optional<int>(const Call&, const Types& results)> scalar_penalty = {};
  /// Pointwise nodes are judged by their size, and larger ones only follow their inputs into scalar code. If some
  /// operators of one shape joined it and others did not, a chain of them would be cut into many steps.
  std::int64_t max_plain_elements = 1;
  /// False if the caller adds up the penalties itself, and so wants to be asked about every node.
  bool judges_nodes_alone = true;
};

/// About what it costs to start a step.
inline constexpr int kStepCost = 12;

Schedule make_schedule(GraphData specialized, const FusionPolicy& policy);

}  // namespace spool::detail
