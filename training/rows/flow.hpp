// Following the rows of a batch through a flat graph.
//
// Three things rest on this: which axis of the data is the batch, whether a loss is a sum or a mean, and how several
// processes share a step.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Where a value has the rows. A reshape may have merged other axes into that one, which is then laid out as
/// [outer, rows, inner].
struct RowAxis {
  std::int64_t axis = -1;
  /// Zero if it is not known.
  Dim outer = 1;

  explicit operator bool() const { return axis >= 0; }
  friend bool operator==(const RowAxis&, const RowAxis&) = default;
};
using RowAxes = std::vector<RowAxis>;

/// What a node does with the rows, from the least to the most entangled.
enum class RowUse { none, separate, reduced, mixed, ordered };

struct RowFlow;

struct NodeRows {
  RowUse use = RowUse::none;
  /// Up to `reduced`: the axis of each input that runs beside the rows, whether or not the input comes from them.
  RowAxes inputs;
  /// One for each subgraph that the node runs, in the order of its attributes.
  std::vector<RowFlow> subgraphs;
};

struct RowFlow {
  RowAxes values;
  std::vector<NodeRows> nodes;
  /// The most entangled use by any node.
  RowUse use = RowUse::none;
};

enum class RowPurpose {
  /// A value has the rows wherever one of its axes stands for them, however they were mixed on the way.
  describe,
  /// A value has the rows only if each process can compute its share from shares alone. All sizes must be known.
  share,
};

/// `inputs` says where each input of the graph has the rows, and `rows` is their number, which may be a symbol.
RowFlow follow_rows(const GraphData& graph, const RowAxes& inputs, Dim rows, RowPurpose purpose);

/// A node's inputs as abstract values, for making a Call.
Vars abstract_inputs(const GraphData& graph, const Node& node);

/// The subgraphs among a node's attributes.
std::vector<const GraphData*> subgraphs_of(const Node& node);

}  // namespace spool::detail
