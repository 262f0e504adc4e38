#include "jacobian/index_sets.hpp"

#include <numeric>

#include "core/shapes.hpp"

namespace spool::detail {
namespace {

// A union of this few parts is copied into those that use it, so that long chains of operators stay shallow.
constexpr std::size_t kMaxCopiedParts = 8;

void sort_distinct(Indices& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

Tensor counting_from(std::int64_t first, const Shape& shape) {
  Tensor result = allocate(int64, shape);
  std::iota(elements<std::int64_t>(result), elements<std::int64_t>(result) + result.size(), first);
  return result;
}

}  // namespace

Tensor flat_positions(const Shape& shape) { return counting_from(0, shape); }

Tensor IndexSets::singletons(const Shape& shape) { return counting_from(1, shape); }

std::span<const std::int64_t> IndexSets::parts_of(std::int64_t set) const {
  return {parts_.data() + starts_[set], parts_.data() + starts_[set + 1]};
}

std::int64_t IndexSets::unite(Indices& parts) {
  std::erase(parts, 0);
  sort_distinct(parts);
  if (parts.size() <= 1) return parts.empty() ? 0 : parts[0];
  for (std::size_t i = 0, count = parts.size(); i < count; ++i) {
    const auto inner = parts_of(parts[i]);
    if (inner.empty() || inner.size() > kMaxCopiedParts) continue;
    parts[i] = inner[0];
    parts.insert(parts.end(), inner.begin() + 1, inner.end());
  }
  sort_distinct(parts);
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  starts_.push_back(std::ssize(parts_));
  return std::ssize(starts_) - 2;
}

Tensor IndexSets::build(const Shape& shape, const std::function<void(std::int64_t, Indices&)>& collect) {
  Tensor result = allocate(int64, shape);
  Indices parts;
  for (std::int64_t i = 0; i < result.size(); ++i) {
    parts.clear();
    collect(i, parts);
    elements<std::int64_t>(result)[i] = unite(parts);
  }
  return result;
}

Tensor IndexSets::merge(const std::vector<Tensor>& tensors, const Shape& shape) {
  if (tensors.size() == 1) return tensors[0].broadcast_to(shape);
  std::vector<Indices> operands;
  for (const Tensor& sets : tensors) operands.push_back(sets.broadcast_to(shape).to_vector<std::int64_t>());
  return build(shape, [&](std::int64_t i, Indices& parts) {
    for (const Indices& operand : operands) parts.push_back(operand[i]);
  });
}

Tensor IndexSets::send(const Tensor& sets, const Tensor& targets, const Shape& shape) {
  const Indices from = sets.to_vector<std::int64_t>();
  const Indices to = targets.to_vector<std::int64_t>();
  std::vector<Indices> arrivals(product(shape));
  for (std::size_t i = 0; i < from.size(); ++i) arrivals[to[i]].push_back(from[i]);
  return build(shape, [&](std::int64_t i, Indices& parts) { parts.swap(arrivals[i]); });
}

Tensor IndexSets::reduce(const Tensor& sets, const Shape& kept) {
  return send(sets, flat_positions(kept).broadcast_to(sets.shape()), kept);
}

Tensor IndexSets::along(const Tensor& sets, std::int64_t axis, const std::vector<Indices>& sources) {
  const Indices from = sets.to_vector<std::int64_t>();
  const AxisSplit split(sets.shape(), axis);
  Shape shape = sets.shape();
  shape[axis] = std::ssize(sources);
  return build(shape, [&](std::int64_t i, Indices& parts) {
    const std::int64_t row = i / split.inner;
    const std::int64_t first = row / shape[axis] * split.length * split.inner + i % split.inner;
    for (const std::int64_t source : sources[row % shape[axis]]) parts.push_back(from[first + source * split.inner]);
  });
}

Tensor IndexSets::accumulate(const Tensor& sets, std::int64_t axis, bool reverse, bool exclusive) {
  Tensor result = sets.clone();
  const AxisSplit split(sets.shape(), axis);
  Indices parts;
  split.for_each_line([&](std::int64_t, std::int64_t first) {
    std::int64_t total = 0;
    for (std::int64_t i = 0; i < split.length; ++i) {
      std::int64_t& set = elements<std::int64_t>(result)[first + (reverse ? split.length - 1 - i : i) * split.inner];
      parts = {total, set};
      const std::int64_t before = std::exchange(total, unite(parts));
      set = exclusive ? before : total;
    }
  });
  return result;
}

Indices IndexSets::positions(std::int64_t set) {
  visited_.resize(starts_.size());
  ++visit_;
  Indices found;
  Indices pending = {set};
  while (!pending.empty()) {
    const std::int64_t next = pending.back();
    pending.pop_back();
    if (next == 0 || std::exchange(visited_[next], visit_) == visit_) continue;
    if (next <= positions_) found.push_back(next - 1);
    pending.insert(pending.end(), parts_of(next).begin(), parts_of(next).end());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace spool::detail
