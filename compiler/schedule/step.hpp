// A specialised graph as a sequence of kernels over storages.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// A storage is named by the value that owns it. Views have none of their own.
struct Place {
  ValueId storage;
  /// In bytes.
  std::int64_t offset = 0;
};

struct Step {
  Kernel kernel;
  SmallVector<Place, 4> inputs;
  /// Each is the whole of a new storage.
  SmallVector<ValueId, 2> outputs;
  /// Pairs of (output, input) positions that may share memory: each element is read before it is overwritten.
  std::vector<std::pair<std::size_t, std::size_t>> in_place;
  /// For a loop: the states that start as +0.
  Shape zero_states;
  /// False only if the kernel is known never to fault.
  bool may_fail = true;
  OriginPtr origin;
  std::string label;
  /// For a device: about how many kernels it adds to a recording, and whether the CPU does its work.
  std::size_t launches = 1;
  bool on_host = false;
};

/// The values' strides and places are settled as the steps are made.
struct Schedule {
  explicit Schedule(GraphData specialized);

  /// The node's call, on abstract values with their real strides. `inputs` keeps them alive.
  Call call_of(const Node& node, Vars& inputs) const;
  std::size_t bytes(ValueId storage) const { return byte_size(graph.type(storage)); }

  GraphData graph;
  std::vector<Place> places;
  std::vector<Step> steps;
};

/// Orders the nodes into steps, fusing pointwise runs and resolving views. Afterwards each of the graph's outputs
/// is a distinct storage that some step writes.
Schedule make_schedule(GraphData specialized);

}  // namespace spool::detail
