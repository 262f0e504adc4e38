// The order in which to eliminate blocks of unknowns, and the structure of the Cholesky factor that results.
#pragma once

#include "solvers/linear/normal_equations.hpp"

namespace spool::detail {

/// For each block, the others with which it shares one of the `groups`.
Lists<std::int32_t> block_neighbours(const JacobianLayout& layout, const GroupList& groups);

/// The blocks in an order that keeps the factor sparse.
///
/// If most blocks share no residual with each other, as the points of a bundle adjustment do, they come first.
/// Eliminating them leaves the Schur complement of the cameras. The rest are in approximate minimum degree order.
std::vector<std::int32_t> elimination_order(const Lists<std::int32_t>& neighbours);

/// Runs of blocks whose rows of the factor have nearly the same entries. Blocks are numbered in elimination order.
struct Supernodes {
  /// The first block of each, and then the number of blocks.
  std::vector<std::int32_t> starts;
  /// The blocks in which each has entries, in ascending order. Its own come first.
  Lists<std::int32_t> blocks;
};

/// `position` is the inverse of `order`, and `sizes` follow the order.
Supernodes find_supernodes(const Lists<std::int32_t>& neighbours, const std::vector<std::int32_t>& order,
                           const std::vector<std::int32_t>& position, const std::vector<std::int32_t>& sizes);

}  // namespace spool::detail
