#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// An abstract value with those strides.
Var strided_type(DType dtype, const Shape& shape, const Shape& strides);

/// A specialised graph, with each view resolved to the value that it is a view of.
struct ViewIndex {
  explicit ViewIndex(const GraphData& specialized);

  const Shape& shape(ValueId id) const { return graph.type(id).shape(); }

  const GraphData& graph;
  /// These are all by value. A value that is no view is its own base.
  std::vector<const Node*> producers;
  std::vector<ValueId> bases;
  std::vector<Layout> layouts;
  /// For a base: the nodes other than views that read it or its views, and whether an output of the graph is one.
  std::vector<std::vector<const Node*>> readers;
  std::vector<bool> is_output;
};

}  // namespace spool::detail
