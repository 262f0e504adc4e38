#include "solvers/jacobian.hpp"

#include "cpu/panel_kernels.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

constexpr std::int32_t kMaxBlockSize = 32;

void check_indexable(std::size_t rows, std::size_t columns) {
  constexpr std::size_t kMax = std::numeric_limits<std::int32_t>::max();
  if (std::max(rows, columns) > kMax) fail("a Jacobian of {} × {} has a side longer than {}", rows, columns, kMax);
}

std::span<const std::int64_t> entries_in(const Csr& pattern, std::size_t row) {
  const std::int64_t* all = pattern.column_indices.data();
  return {all + pattern.row_starts[row], all + pattern.row_starts[row + 1]};
}

}  // namespace

JacobianLayout::JacobianLayout(std::size_t rows, std::size_t columns) : columns(columns) {
  check_indexable(rows, columns);
  std::vector<std::int32_t> all(columns);
  std::iota(all.begin(), all.end(), 0);
  add_rows(rows, all);
  finish();
}

// A row joins the group before it if it shares most of its columns with that, and the group stays two thirds full. The
// zeros that this adds then cause little fill, and make whole poses or points into blocks.
JacobianLayout::JacobianLayout(const Csr& pattern, const JacobianLayout* earlier) : columns(pattern.columns) {
  check_indexable(pattern.rows, pattern.columns);
  std::vector<std::int32_t> used, own, both;
  std::size_t height = 0, entries = 0, widest = 0, old_group = 0;
  for (std::size_t row = 0; row < static_cast<std::size_t>(pattern.rows); ++row) {
    const std::span<const std::int64_t> given = entries_in(pattern, row);
    own.assign(given.begin(), given.end());
    if (earlier) {
      if (row == earlier->groups[old_group].first_row + earlier->groups[old_group].rows) ++old_group;
      own.clear();
      std::ranges::set_union(given, earlier->columns_of[old_group], std::back_inserter(own));
    }
    if (own != used) {
      both.clear();
      std::ranges::set_union(used, own, std::back_inserter(both));
      const bool joins = 3 * both.size() <= 4 * std::max(widest, own.size()) &&
                         2 * both.size() * (height + 1) <= 3 * (entries + own.size());
      if (!joins && height > 0) {
        add_rows(height, used);
        height = entries = widest = 0;
      }
      used = height > 0 ? both : own;
    }
    ++height;
    entries += own.size();
    widest = std::max(widest, own.size());
  }
  if (height > 0) add_rows(height, used);
  finish();
}

void JacobianLayout::add_rows(std::size_t height, std::span<const std::int32_t> used) {
  check_indexable(rows + height, columns);
  if (groups.empty() || !std::ranges::equal(used, columns_of[groups.size() - 1])) {
    groups.push_back({rows, 0, static_cast<std::int32_t>(used.size()), size});
    columns_of.items.insert(columns_of.items.end(), used.begin(), used.end());
    columns_of.close();
  }
  groups.back().rows += static_cast<std::int32_t>(height);
  rows += height;
  size += height * used.size();
}

void JacobianLayout::finish() {
  std::vector<char> starts_block(columns + 1);
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const std::span<const std::int32_t> used = columns_of[g];
    for (std::size_t k = 0; k < used.size(); ++k) {
      if (k == 0 || used[k - 1] + 1 != used[k]) starts_block[used[k]] = 1;
      if (k + 1 == used.size() || used[k] + 1 != used[k + 1]) starts_block[used[k] + 1] = 1;
    }
  }
  std::vector<std::int32_t> block_at(columns, -1);
  for (std::int32_t j = 0; j < static_cast<std::int32_t>(columns); ++j) {
    if (j > 0 && starts_block[j] == 0 && j - block_starts.back() < kMaxBlockSize) continue;
    block_at[j] = static_cast<std::int32_t>(block_starts.size());
    block_starts.push_back(j);
  }
  block_starts.push_back(static_cast<std::int32_t>(columns));
  for (std::size_t g = 0; g < groups.size(); ++g) {
    for (const std::int32_t column : columns_of[g]) {
      if (block_at[column] >= 0) blocks_of.items.push_back(block_at[column]);
    }
    blocks_of.close();
  }
}

std::span<double> Jacobian::arrange(std::shared_ptr<const JacobianLayout> layout) {
  layout_ = std::move(layout);
  values_.resize(layout_->size + kPanelPadding);
  return std::span(values_).first(layout_->size);
}

bool Jacobian::assign(std::shared_ptr<const JacobianLayout> layout, const Csr& pattern,
                      std::span<const double> values) {
  arrange(std::move(layout));
  bool fits = true;
  for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* place) {
    double* const target = values_.data() + (place - values_.data());
    std::int64_t entry = pattern.row_starts[row];
    const std::int64_t end = pattern.row_starts[row + 1];
    for (std::size_t k = 0; k < columns.size(); ++k)
      target[k] = entry < end && pattern.column_indices[entry] == columns[k] ? values[entry++] : 0;
    fits = fits && entry == end;
  });
  return fits;
}

Vector Jacobian::times(const Vector& x) const {
  Vector y(layout_->rows);
  for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* values) {
    double total = 0;
    for (std::size_t k = 0; k < columns.size(); ++k) total += values[k] * x[columns[k]];
    y[row] = total;
  });
  return y;
}

Vector Jacobian::transposed_times(const Vector& y) const {
  Vector x(layout_->columns);
  for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* values) {
    const double factor = y[row];
    for (std::size_t k = 0; k < columns.size(); ++k) x[columns[k]] += values[k] * factor;
  });
  return x;
}

void Jacobian::scale_rows(const Vector& factors) {
  for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* place) {
    double* const values = values_.data() + (place - values_.data());
    const double factor = factors[row];
    for (std::size_t k = 0; k < columns.size(); ++k) values[k] *= factor;
  });
}

Vector Jacobian::column_norms(const Vector& y, Vector& product) const {
  Vector norms(layout_->columns);
  product.assign(layout_->columns, 0);
  for_each_row([&](std::size_t row, std::span<const std::int32_t> columns, const double* values) {
    const double factor = y[row];
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const double value = values[k];
      norms[columns[k]] += value * value;
      product[columns[k]] += value * factor;
    }
  });
  // A column whose squares have left the range is summed again without them.
  std::vector<char> extreme(norms.size());
  for (std::size_t j = 0; j < norms.size(); ++j) {
    extreme[j] = static_cast<char>(norms[j] < 1e-280 || std::isinf(norms[j]));
    norms[j] = extreme[j] != 0 ? 0 : std::sqrt(norms[j]);
  }
  if (std::ranges::count(extreme, 1) == 0) return norms;
  for_each_row([&](std::size_t, std::span<const std::int32_t> columns, const double* values) {
    for (std::size_t k = 0; k < columns.size(); ++k) {
      if (extreme[columns[k]] != 0) norms[columns[k]] = std::hypot(norms[columns[k]], values[k]);
    }
  });
  return norms;
}

}  // namespace spool::detail
