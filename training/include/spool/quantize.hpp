// Storing a graph's weights in fewer bits. docs/narrow-weights.md is the manual.
#pragma once

#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Options of quantize().
struct QuantizeOptions {
  /// One of the narrow types. int8 is symmetric about zero, and uint8 has zero points.
  DType type = int8;
  /// For int8 and uint8: how many of a matrix's weights share a scale, along the axis that a product sums over. With 0,
  /// each output channel has one scale.
  std::int64_t block_size = 64;
  /// The names of parameters to leave as they are, where * matches anything.
  std::vector<std::string> keep = {};
};

/// What quantize() gives.
struct Quantized {
  /// It has narrow parameters under the old names, which do not train. It shares all the others.
  Graph graph;
  /// For each parameter that was converted: the norm of its change, over its own norm.
  std::map<std::string, double> errors;
};

/// Converts each float32 parameter that has two axes or more and over 1,024 elements, unless the graph updates it.
/// Throws if one of those has a value that the type cannot hold, or if there are none.
Quantized quantize(const Graph& graph, const QuantizeOptions& options = {});

}  // namespace spool
SPOOL_API_END
