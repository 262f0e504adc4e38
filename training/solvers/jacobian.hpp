// A Jacobian as dense blocks.
//
// Consecutive rows with much the same entries form a group, which is stored as one row-major matrix with just the
// columns that it uses. Consecutive columns that the same groups use form a block. So an observation in a bundle
// adjustment is a group with two blocks, and a dense Jacobian is a single group.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <spool/sparse.hpp>

#include "runtime/allocation.hpp"
#include "solvers/vectors.hpp"

namespace spool::detail {

/// Lists of numbers, end to end.
template <class T>
struct Lists {
  std::vector<std::size_t> starts = {0};
  std::vector<T> items;

  std::size_t size() const { return starts.size() - 1; }
  std::span<const T> operator[](std::size_t i) const {
    return {items.data() + starts[i], items.data() + starts[i + 1]};
  }
  /// Ends the list to which the latest items belong.
  void close() { starts.push_back(items.size()); }
};

/// `count` lists, filled in order by `visit(add)`, which is called twice and calls `add(list, item)` for each item.
template <class T, class Visit>
Lists<T> distribute(std::size_t count, const Visit& visit) {
  Lists<T> lists{std::vector<std::size_t>(count + 2), {}};
  visit([&](std::size_t list, const T&) { ++lists.starts[list + 2]; });
  std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
  lists.items.resize(lists.starts.back());
  visit([&](std::size_t list, const T& item) { lists.items[lists.starts[list + 1]++] = item; });
  lists.starts.pop_back();
  return lists;
}

/// Where a Jacobian may have entries.
struct JacobianLayout {
  struct Group {
    std::size_t first_row;
    std::int32_t rows;
    std::int32_t width;
    /// Where its matrix starts among the values.
    std::size_t offset;
  };

  /// Has no rows yet.
  explicit JacobianLayout(std::size_t columns) : columns(columns) {}
  /// Holds every entry.
  JacobianLayout(std::size_t rows, std::size_t columns);
  /// Holds the entries of `pattern`, and those of `earlier` if that is not null.
  explicit JacobianLayout(const Csr& pattern, const JacobianLayout* earlier = nullptr);

  /// Appends rows that use these columns, which ascend. finish() must follow the last.
  void add_rows(std::size_t height, std::span<const std::int32_t> used);
  void finish();

  std::size_t blocks() const { return block_starts.size() - 1; }
  std::int32_t block_size(std::size_t block) const { return block_starts[block + 1] - block_starts[block]; }

  std::size_t rows = 0;
  std::size_t columns = 0;
  /// The number of values.
  std::size_t size = 0;
  std::vector<Group> groups;
  /// For each group, in ascending order.
  Lists<std::int32_t> columns_of;
  Lists<std::int32_t> blocks_of;
  /// The first column of each block, and then the number of columns.
  std::vector<std::int32_t> block_starts;
};

class Jacobian {
 public:
  const JacobianLayout& layout() const { return *layout_; }
  const std::shared_ptr<const JacobianLayout>& shared_layout() const { return layout_; }
  /// The groups' matrices, with the padding that panel kernels need.
  const double* values() const { return values_.data(); }

  /// Takes a layout, and gives the values for the caller to fill.
  std::span<double> arrange(std::shared_ptr<const JacobianLayout> layout);
  /// Takes a value for each entry of `pattern`. False if `layout` has no place for one of them.
  bool assign(std::shared_ptr<const JacobianLayout> layout, const Csr& pattern, std::span<const double> values);

  /// Calls `visit(row, columns, values)` for each row.
  template <class Visit>
  void for_each_row(const Visit& visit) const {
    const double* values = values_.data();
    for (std::size_t g = 0, row = 0; g < layout_->groups.size(); ++g) {
      const std::span<const std::int32_t> columns = layout_->columns_of[g];
      for (std::int32_t i = layout_->groups[g].rows; i > 0; --i, values += columns.size())
        visit(row++, columns, values);
    }
  }

  Vector times(const Vector& x) const;
  Vector transposed_times(const Vector& y) const;
  void scale_rows(const Vector& factors);
  /// Sets `product` to Jᵀ·y, and gives the norm of each column, which is not finite unless all its entries are.
  Vector column_norms(const Vector& y, Vector& product) const;

 private:
  std::shared_ptr<const JacobianLayout> layout_;
  AllocatedVector<double> values_;
};

}  // namespace spool::detail
