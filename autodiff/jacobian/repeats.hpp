// Which nodes of a graph do the same work on other data, as those from the iterations of a C++ loop do.
//
// Nodes are first alike if they apply one operator to alike values. A small piece that is cut from a large value counts
// as alike to any other of its shape, wherever it lies. That also joins nodes of a single iteration, such as sin(x[0])
// and sin(x[1]), so the classes are then split by what reads them. Each input of a class comes from one earlier class,
// and its members never depend on each other.
#pragma once

#include "graph/graph_data.hpp"

namespace spool::detail {

/// Fewer nodes than this are not worth running as a batch.
inline constexpr std::size_t kMinRepeats = 8;

/// A value that only copies elements of another, `source`, which is not itself a piece.
struct Piece {
  ValueId source;
  /// Flat positions in the source, in the piece's shape. Not defined() for a value that is no piece.
  Tensor positions;
};

struct Repeats {
  /// By value: the elements of a constant, or of an integer that inference knows.
  std::vector<Tensor> constants;
  /// By value.
  std::vector<Piece> pieces;
  /// The nodes of each class, by index, in an order in which they can run. Those that give constants or pieces are in
  /// none. Classes come from hashes, so check that their members are really alike.
  std::vector<std::vector<std::uint32_t>> classes;
};

/// No interpreter may be active.
Repeats find_repeats(const GraphData& graph);

}  // namespace spool::detail
