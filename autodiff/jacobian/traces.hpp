// Tracing a function so that a later trace can be compared with it.
#pragma once

#include "graph/tracer.hpp"

namespace spool::detail {

/// Abstract tensors that say nothing of the elements. Throws if a size is not known.
std::vector<Tensor> plain_types_of(const Vars& values);

/// As trace_closure(), but each constant tensor is captured as a copy, made when `f` uses it. So `f` may write to it or
/// free it afterwards.
Closure trace_with_copies(const Function& f, const std::vector<Tensor>& types);

/// A trace with the elements of the constants that it captures. Its other captures may change.
class TraceRecord {
 public:
  explicit TraceRecord(const Closure& closure);

  /// For each input of the graph: its elements on the host if it is a constant, or else an undefined tensor.
  std::span<const Tensor> constants() const { return constants_; }
  const std::vector<Tensor>& argument_types() const { return argument_types_; }
  /// Whether a later trace has the same graph and constants.
  bool holds_for(const Closure& closure) const;
  /// Whether it is mostly scalar arithmetic on what unpack() gave, which runs far faster than it traces.
  bool is_on_reals() const { return is_on_reals_; }

 private:
  Subgraph graph_;
  std::vector<Tensor> argument_types_, constants_;
  bool is_on_reals_;
};

/// `f` traced on inputs like those of `graph`. It must capture only constants, which join the new graph.
Subgraph trace_on_inputs_of(const GraphData& graph, const Function& f);

/// Whether two graphs have the same inputs, operators, wiring and constants, subgraphs included.
bool same_graph(const GraphData& a, const GraphData& b);

/// Like ==, but subgraphs are compared by same_graph().
bool same_attrs(const Attrs& a, const Attrs& b);

}  // namespace spool::detail
