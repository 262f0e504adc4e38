// A specialised graph, cut into the groups of nodes that each become one step. Its views are resolved to strides.
#pragma once

#include <deque>

#include "graph/graph_data.hpp"
#include "schedule/roles.hpp"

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
    /// A loop over `shape[0]` rows, whose body is scalar code: see rows.hpp.
    rows,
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
  std::vector<Role> roles;
  /// By value, for those that a loop over rows computes.
  std::vector<std::int64_t> row_axes;
  /// The nodes that make values contiguous. Their outputs are the graph's last values.
  std::deque<Node> copies;
  std::vector<Group> groups;
};

/// The most elements in a node that is computed element by element without a look at its cost.
struct UnrollLimits {
  /// For a pointwise node. Larger ones only follow their inputs into scalar code. If some operators of one shape joined
  /// it and others did not, a chain of them would be cut into many steps.
  std::int64_t plain = 1;
  /// For a node whose role is seeded.
  std::int64_t seeded = 1;
  /// For a node that only moves the elements of others that are unrolled.
  std::int64_t moved = 0;
};

/// What a back end can fuse.
struct FusionPolicy {
  bool fuses_reductions = true;
  std::size_t max_scalar_nodes = std::numeric_limits<std::size_t>::max();
  UnrollLimits unroll = {};
  /// About how many instructions a call would lose as scalar code, beside its own kernel. Nothing if it cannot be that.
  std::function<std::optional<int>(const Call&, const Types& results)> scalar_penalty = {};
  /// Whether a group is faster as one loop over rows than as its nodes would be otherwise. If it is not set, there are
  /// no such loops.
  std::function<bool(const Schedule&, const Group&)> rows_pay = {};
  /// False if the caller adds up the penalties itself, and so wants to be asked about every node.
  bool judges_nodes_alone = true;
};

/// About what it costs to start a step.
inline constexpr int kStepCost = 12;

Schedule make_schedule(GraphData specialized, const FusionPolicy& policy);

}  // namespace spool::detail
