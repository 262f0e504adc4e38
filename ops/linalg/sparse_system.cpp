#include "linalg/sparse_system.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

namespace spool::detail {
namespace {

constexpr std::size_t kMaxIdleSystems = 4;

// A stable counting sort.
std::vector<int> sorted_by(std::span<const std::int64_t> keys, std::int64_t order, const std::vector<int>& entries) {
  std::vector<int> next(order + 1), sorted(entries.size());
  for (const std::int64_t key : keys) ++next[key + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const int entry : entries) sorted[next[keys[entry]]++] = entry;
  return sorted;
}

}  // namespace

SparseSystem::SparseSystem(const Coordinates& pattern)
    : given_rows_(pattern.rows.begin(), pattern.rows.end()),
      given_columns_(pattern.columns.begin(), pattern.columns.end()),
      starts_(pattern.order + 1),
      places_(pattern.rows.size()) {
  std::iota(places_.begin(), places_.end(), 0);
  std::pair<std::int64_t, std::int64_t> last = {-1, -1};
  for (const int entry : sorted_by(pattern.columns, pattern.order, sorted_by(pattern.rows, pattern.order, places_))) {
    const std::pair position = {pattern.rows[entry], pattern.columns[entry]};
    if (position != last) {
      rows_.push_back(static_cast<int>(position.first));
      ++starts_[position.second + 1];
    }
    last = position;
    places_[entry] = static_cast<int>(rows_.size()) - 1;
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

bool SparseSystem::has(const Coordinates& pattern) const {
  return std::ranges::equal(given_rows_, pattern.rows) && std::ranges::equal(given_columns_, pattern.columns);
}

int SparseSystem::sign_if_symmetric() const {
  const auto at = [&](int row, int column) {
    const auto end = rows_.begin() + starts_[column + 1];
    const auto found = std::lower_bound(rows_.begin() + starts_[column], end, row);
    return found != end && *found == row ? values_[found - rows_.begin()] : 0;
  };
  const int sign = at(0, 0) > 0 ? 1 : -1;
  for (int column = 0; column + 1 < std::ssize(starts_); ++column) {
    if (sign * at(column, column) <= 0) return 0;
    for (int place = starts_[column]; place < starts_[column + 1]; ++place) {
      // Assembly may round the two triangles differently.
      const double noise = 8 * std::numeric_limits<double>::epsilon() * std::abs(values_[place]);
      if (std::abs(values_[place] - at(column, rows_[place])) > noise) return 0;
    }
  }
  return sign;
}

SparseSystem::State SparseSystem::factorize() {
  if (const int sign = sign_if_symmetric(); sign != 0) {
    if (!cholesky_) cholesky_.emplace(CompressedColumns{starts_, rows_});
    std::vector<double> positive = values_;
    for (double& value : positive) value *= sign;
    if (cholesky_->factorize(positive)) return sign > 0 ? State::positive_definite : State::negative_definite;
  }
  if (!lu_) lu_.emplace(CompressedColumns{starts_, rows_});
  return lu_->factorize(values_) ? State::general : State::singular;
}

bool SparseSystem::solve(std::span<const double> values, bool transposed, double* b, std::int64_t count) {
  const std::span<double> right(b, count * (starts_.size() - 1));
  std::vector<double> totals(rows_.size());
  for (std::size_t entry = 0; entry < values.size(); ++entry) totals[places_[entry]] += values[entry];
  if (!std::ranges::all_of(totals, [](double value) { return std::isfinite(value); })) {
    std::ranges::fill(right, std::numeric_limits<double>::quiet_NaN());
    return true;
  }
  if (state_ == State::stale || totals != values_) {
    values_ = std::move(totals);
    state_ = factorize();
  }
  if (state_ == State::singular) return false;
  if (state_ == State::negative_definite) std::ranges::transform(right, b, std::negate());
  if (state_ == State::general) {
    lu_->solve(b, count, transposed);
  } else {
    cholesky_->solve(b, count);
  }
  return true;
}

std::shared_ptr<SparseSystemPool> SparseSystemPool::shared(std::int64_t order, std::int64_t entries) {
  static std::mutex mutex;
  // Never destroyed, so that graphs in static storage stay usable to the end.
  static auto& pools = *new std::map<std::pair<std::int64_t, std::int64_t>, std::weak_ptr<SparseSystemPool>>;
  const std::lock_guard lock(mutex);
  std::erase_if(pools, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<SparseSystemPool>& known = pools[{order, entries}];
  std::shared_ptr<SparseSystemPool> pool = known.lock();
  if (!pool) known = pool = std::make_shared<SparseSystemPool>();
  return pool;
}

std::unique_ptr<SparseSystem> SparseSystemPool::take(const Coordinates& pattern) {
  {
    const std::lock_guard lock(mutex_);
    for (std::size_t i = idle_.size(); i-- > 0;) {
      if (!idle_[i]->has(pattern)) continue;
      std::unique_ptr<SparseSystem> system = std::move(idle_[i]);
      idle_.erase(idle_.begin() + static_cast<std::ptrdiff_t>(i));
      return system;
    }
  }
  return std::make_unique<SparseSystem>(pattern);
}

void SparseSystemPool::give_back(std::unique_ptr<SparseSystem> system) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() == kMaxIdleSystems) idle_.erase(idle_.begin());
  idle_.push_back(std::move(system));
}

}  // namespace spool::detail
