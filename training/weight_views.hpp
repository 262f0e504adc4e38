// How a graph uses its parameters of two axes.
#pragma once

#include <map>

#include "graph/graph_data.hpp"

namespace spool::detail {

struct WeightView {
  ValueId parameter;
  bool transposed;
};

/// The values that are such a parameter or its transpose, perhaps widened. A Module stops the gradient of a frozen one.
std::map<ValueId, WeightView> weight_views(const GraphData& graph);

bool multiplies_matrices(const Node& node);
bool looks_up_rows(const Node& node);

/// A product with a parameter, or a lookup in it.
struct MatrixUse {
  ValueId parameter;
  bool looks_up;
  /// Whether the parameter's first axis is the one that is summed over or indexed.
  bool inputs_first;
};

/// In the order of the nodes.
std::vector<MatrixUse> matrix_uses(const GraphData& graph);

}  // namespace spool::detail
