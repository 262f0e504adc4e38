// A graph as flat arrays.
//
// Nodes are in topological order and refer to values by index. A node's outputs are consecutive values. Every
// value is an input, a parameter, a constant or the output of one node. Only a Tracer builds graphs.
#pragma once

#include <spool/graph.hpp>
#include <unordered_map>

#include "graph/uploads.hpp"
#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

using ValueId = std::uint32_t;

struct Value {
  /// Unique in a top-level graph. It may be empty in a subgraph, or in a graph that is being compiled.
  std::string name;
  /// A constant's elements, on the host. For any other value, an abstract tensor.
  Tensor type;
};

struct Node {
  const OpDef* op;
  Attrs attrs;
  SmallVector<ValueId, 4> inputs;
  ValueId first_output;
  std::uint32_t outputs;
  OriginPtr origin;
};

struct Parameter {
  ValueId value;
  Var var;
  /// The value that overwrites the parameter once a run is over. `value` itself if nothing does.
  ValueId update;
};

struct GraphData {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<Parameter> parameters;
  std::vector<ValueId> constants;
  std::vector<ValueId> outputs;
  std::unordered_map<Dim, std::string> size_names;
  /// JSON text, or empty.
  std::string metadata;
  /// As Graph::device(). The CPU in a subgraph.
  Device device;
  Uploads uploads;
  /// Whether some node has_effects().
  bool has_effects = false;

  const Tensor& type(ValueId id) const { return values[id].type; }
  bool is_constant(ValueId id) const { return !is_abstract(values[id].type); }
};

struct GraphAccess {
  static const GraphData& data(const Graph& graph) { return *graph.data_; }
  static Graph make(std::shared_ptr<const GraphData> data) { return Graph(std::move(data)); }
};

inline const GraphData& data_of(const Graph& graph) { return GraphAccess::data(graph); }

Port port_of(const GraphData& graph, ValueId id);

/// For example "float32[batch, 3]".
std::string describe(const Port& port);

/// Whether a call runs an operator that is not pure, itself or in a subgraph.
bool has_effects(const OpDef& op, const Attrs& attrs);

/// Which nodes have effects, or are needed for those, the outputs or the updates.
std::vector<bool> live_nodes(const GraphData& graph);

/// Equal for graphs that were traced alike: the same operators, attributes, wiring and constants.
std::size_t hash_of(const GraphData& graph);

/// Gives every value a name that no other has. Those that inputs and outputs were given do not change.
void assign_names(GraphData& graph);

}  // namespace spool::detail
