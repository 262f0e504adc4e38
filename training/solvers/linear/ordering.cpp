#include "solvers/linear/ordering.hpp"

#include <Eigen/OrderingMethods>

namespace spool::detail {
namespace {

using Blocks = std::vector<std::int32_t>;

// Blocks of which no two are neighbours, chosen greedily from those with the fewest. Empty unless they are so many that
// eliminating them all leaves a much smaller problem.
Blocks independent_majority(const Lists<std::int32_t>& neighbours) {
  constexpr std::size_t kMaxShareLeft = 8;
  const std::size_t count = neighbours.size();
  const auto by_degree = distribute<std::int32_t>(count, [&](const auto& add) {
    for (std::size_t b = 0; b < count; ++b) add(neighbours[b].size(), static_cast<std::int32_t>(b));
  });
  std::vector<bool> excluded(count);
  Blocks chosen;
  for (const std::int32_t block : by_degree.items) {
    if (excluded[block]) continue;
    chosen.push_back(block);
    for (const std::int32_t other : neighbours[block]) excluded[other] = true;
  }
  if (kMaxShareLeft * (count - chosen.size()) > count) return {};
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace

Lists<std::int32_t> block_neighbours(const JacobianLayout& layout, const GroupList& groups) {
  const auto groups_of = distribute<std::int32_t>(layout.blocks(), [&](const auto& add) {
    for (const std::int32_t group : groups) {
      for (const std::int32_t block : layout.blocks_of[group]) add(block, group);
    }
  });
  Lists<std::int32_t> neighbours;
  std::vector<std::size_t> seen_by(layout.blocks(), layout.blocks());
  for (std::size_t block = 0; block < layout.blocks(); ++block) {
    seen_by[block] = block;
    for (const std::int32_t group : groups_of[block]) {
      for (const std::int32_t other : layout.blocks_of[group]) {
        if (std::exchange(seen_by[other], block) != block) neighbours.items.push_back(other);
      }
    }
    neighbours.close();
  }
  return neighbours;
}

Blocks elimination_order(const Lists<std::int32_t>& neighbours) {
  Blocks order = independent_majority(neighbours), rest, place(neighbours.size());
  for (const std::int32_t block : order) place[block] = -1;
  for (std::size_t block = 0; block < place.size(); ++block) {
    if (place[block] < 0) continue;
    place[block] = static_cast<std::int32_t>(rest.size());
    rest.push_back(static_cast<std::int32_t>(block));
  }
  if (rest.empty()) return order;

  // The lower triangle of the pattern that is left: blocks are also joined through an eliminated neighbour.
  const auto count = static_cast<int>(rest.size());
  std::vector<int> starts = {0}, rows, seen_by(count, -1);
  for (int k = 0; k < count; ++k) {
    const auto add = [&](std::int32_t block) {
      if (place[block] >= k && std::exchange(seen_by[place[block]], k) != k) rows.push_back(place[block]);
    };
    add(rest[k]);
    for (const std::int32_t other : neighbours[rest[k]]) {
      add(other);
      if (place[other] < 0) std::ranges::for_each(neighbours[other], add);
    }
    std::sort(rows.begin() + starts.back(), rows.end());
    // Eigen needs room for a little more than both triangles, and counts it in an int.
    if (rows.size() > std::numeric_limits<int>::max() / 4) throw std::bad_alloc();
    starts.push_back(static_cast<int>(rows.size()));
  }
  Eigen::SparseMatrix<double> pattern(count, count);
  pattern.resizeNonZeros(std::ssize(rows));
  std::ranges::copy(starts, pattern.outerIndexPtr());
  std::ranges::copy(rows, pattern.innerIndexPtr());
  std::fill_n(pattern.valuePtr(), rows.size(), 1);
  Eigen::AMDOrdering<int>::PermutationType permutation;
  Eigen::AMDOrdering<int>()(std::as_const(pattern).selfadjointView<Eigen::Lower>(), permutation);
  for (int k = 0; k < count; ++k) order.push_back(rest[permutation.indices()[k]]);
  return order;
}

// A block's row has entries where the matrix has, and where the rows of its children in the elimination tree have. It
// joins the supernode before it if it is that one's parent, and the zeros that this stores are few.
Supernodes find_supernodes(const Lists<std::int32_t>& neighbours, const Blocks& order, const Blocks& position,
                           const Blocks& sizes) {
  constexpr std::int64_t kMaxRows = 64, kEntriesPerZero = 5;
  const auto count = static_cast<std::int32_t>(order.size());
  Supernodes result{.starts = {0}};
  // The finished supernodes whose parent is each block, as linked lists.
  Blocks first_child(count, -1), next_sibling, seen_by(count, -1);
  // The later blocks in the open supernode's rows, and in the new row.
  Blocks open, later;
  std::int64_t rows = 0, open_width = 0, zeros = 0;
  const auto finish = [&](std::int32_t end) {
    for (std::int32_t block = result.starts.back(); block < end; ++block) result.blocks.items.push_back(block);
    std::ranges::sort(open);
    result.blocks.items.insert(result.blocks.items.end(), open.begin(), open.end());
    result.blocks.close();
    const auto index = static_cast<std::int32_t>(next_sibling.size());
    next_sibling.push_back(open.empty() ? -1 : std::exchange(first_child[open[0]], index));
    result.starts.push_back(end);
    rows = zeros = 0;
  };
  for (std::int32_t block = 0; block < count; ++block) {
    std::int64_t width = 0;
    const auto add = [&](std::int32_t other) {
      if (other <= block || std::exchange(seen_by[other], block) == block) return;
      later.push_back(other);
      width += sizes[other];
    };
    later.clear();
    const bool is_parent = std::ranges::find(open, block) != open.end();
    if (is_parent) std::ranges::for_each(open, add);
    for (const std::int32_t other : neighbours[order[block]]) add(position[other]);
    for (std::int32_t child = first_child[block]; child >= 0; child = next_sibling[child])
      std::ranges::for_each(result.blocks[child], add);

    zeros += rows * (sizes[block] + width - open_width);
    const std::int64_t joined = rows + sizes[block];
    const bool joins = is_parent && joined <= kMaxRows && kEntriesPerZero * zeros <= joined * (joined / 2 + width);
    if (!joins && block > 0) finish(block);
    rows += sizes[block];
    open.swap(later);
    open_width = width;
  }
  finish(count);
  return result;
}

}  // namespace spool::detail
