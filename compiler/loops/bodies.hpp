// What the passes over loops do with a body.
#pragma once

#include <spool/function.hpp>

#include "graph/graph_data.hpp"

namespace spool::detail {

using ValueIds = std::vector<ValueId>;

/// A call's inputs as the types that a body is specialised for.
std::vector<Tensor> tensors_of(std::span<const Var> vars);

/// The part of a pure graph that computes `outputs` from `inputs`, which may be any of its values.
GraphData extract(GraphData graph, ValueIds inputs, ValueIds outputs);

/// Traces `f` into a graph of its own, whatever interpreters the caller has.
GraphData trace_apart(const Function& f, std::span<const Tensor> types);

/// The types of a graph's inputs.
std::vector<Tensor> input_types(const GraphData& graph);

/// A loop's body, specialised for the node's inputs. Throws NotCompilable if its results' shapes vary.
GraphData specialize_body(const Call& scan, const Types& outputs);

template <class T>
std::vector<T> chained(std::vector<T> front, const std::vector<T>& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

}  // namespace spool::detail
