#include "jacobian/index_sets.hpp"

#include <numeric>

#include "core/shapes.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxShortList = 32;

SetId checked_id(std::int64_t id) {
  if (id >= std::numeric_limits<SetId>::max()) fail("SparseJacobian: the function is too large to find its pattern");
  return static_cast<SetId>(id);
}

template <class T>
Tensor counting_from(T first, const Shape& shape) {
  Tensor result = allocate(dtype_of<T>, shape);
  std::iota(elements<T>(result), elements<T>(result) + result.size(), first);
  return result;
}

}  // namespace

Tensor flat_positions(const Shape& shape) { return counting_from(std::int64_t{0}, shape); }

IndexSets::IndexSets(std::int64_t positions) : positions_(checked_id(positions)), visited_(positions + 1) {}

Tensor IndexSets::singletons(std::int64_t first, const Shape& shape) {
  return counting_from(static_cast<SetId>(first + 1), shape);
}

std::span<const SetId> IndexSets::parts_of(SetId set) const {
  if (set <= positions_) return {};
  const List& list = lists_[set - positions_ - 1];
  return std::span(parts_).subspan(list.start, list.size);
}

SetId IndexSets::add(const List& list) {
  const SetId id = checked_id(std::ssize(visited_));
  lists_.push_back(list);
  visited_.push_back(0);
  return id;
}

void IndexSets::begin_visit() {
  if (++visit_ == 0) std::fill(visited_.begin(), visited_.end(), visit_++);
  visited_[0] = visit_;
}

SetId IndexSets::unite(std::span<const SetId> sets) {
  begin_visit();
  pending_.clear();
  SetId largest = 0;
  std::size_t largest_size = 0;
  for (const SetId set : sets) {
    if (!is_new(set)) continue;
    std::size_t size = 1;
    if (is_short(set)) {
      size = parts_of(set).size();
      for (const SetId part : parts_of(set)) {
        if (is_new(part)) pending_.push_back(part);
      }
    } else {
      pending_.push_back(set);
    }
    if (size > largest_size) std::tie(largest, largest_size) = std::pair(set, size);
  }
  if (pending_.size() == largest_size) return largest;
  const bool fits = pending_.size() <= kMaxShortList;
  if (fits) std::sort(pending_.begin(), pending_.end());
  parts_.insert(parts_.end(), pending_.begin(), pending_.end());
  return add({parts_.size() - pending_.size(), static_cast<std::int32_t>(pending_.size()), fits});
}

Tensor IndexSets::build(const Shape& shape, FunctionRef<void(std::int64_t, SetIds&)> collect) {
  Tensor result = allocate(int32, shape);
  auto* ids = elements<SetId>(result);
  SetIds parts, previous;
  for (std::int64_t i = 0, size = result.size(); i < size; ++i) {
    parts.clear();
    collect(i, parts);
    ids[i] = i > 0 && parts == previous ? ids[i - 1] : unite(parts);
    parts.swap(previous);
  }
  return result;
}

Tensor IndexSets::merge(std::span<const Tensor> tensors) {
  if (tensors.size() <= 1) return tensors.empty() ? none() : tensors[0];
  Shape shape;
  for (const Tensor& sets : tensors) shape = *broadcast(shape, unbroadcast(sets).shape());
  std::vector<Tensor> dense;
  std::vector<const SetId*> operands;
  for (const Tensor& sets : tensors)
    operands.push_back(elements<SetId>(dense.emplace_back(unbroadcast(sets).broadcast_to(shape).contiguous())));
  return build(shape, [&](std::int64_t i, SetIds& parts) {
    for (const SetId* operand : operands) {
      if (operand[i] != 0) parts.push_back(operand[i]);
    }
  });
}

Tensor IndexSets::send(const Tensor& sets, const Tensor& targets, const Shape& shape) {
  const SetIds from = sets.to_vector<SetId>();
  const Indices to = targets.to_vector<std::int64_t>();
  Indices starts(product(shape) + 1);
  for (const std::int64_t target : to) ++starts[target];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  SetIds arrivals(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) arrivals[--starts[to[i]]] = from[i];
  return build(shape, [&](std::int64_t i, SetIds& parts) {
    parts.assign(arrivals.begin() + starts[i], arrivals.begin() + starts[i + 1]);
  });
}

Tensor IndexSets::reduce(const Tensor& sets, const Shape& kept) {
  const Tensor distinct = unbroadcast(sets);
  const std::int64_t shift = sets.rank() - std::ssize(kept);
  Axes order, reduced;
  Shape shape = kept;
  std::int64_t group = 1;
  for (std::int64_t axis = 0; axis < sets.rank(); ++axis) {
    const bool stays = axis >= shift && kept[axis - shift] != 1;
    (stays ? order : reduced).push_back(axis);
    (stays ? shape[axis - shift] : group) = distinct.shape()[axis] * (stays ? 1 : group);
  }
  const Tensor groups = distinct.transposed(concatenated(order, reduced)).contiguous();
  const auto* ids = elements<SetId>(groups);
  return build(shape, [&](std::int64_t i, SetIds& parts) { parts.assign(ids + i * group, ids + (i + 1) * group); })
      .broadcast_to(kept);
}

Tensor IndexSets::along(const Tensor& sets, std::int64_t axis, const std::vector<Indices>& sources) {
  const SetIds from = sets.to_vector<SetId>();
  const AxisSplit split(sets.shape(), axis);
  Shape shape = sets.shape();
  shape[axis] = std::ssize(sources);
  return build(shape, [&](std::int64_t i, SetIds& parts) {
    const std::int64_t row = i / split.inner;
    const std::int64_t first = row / shape[axis] * split.length * split.inner + i % split.inner;
    for (const std::int64_t source : sources[row % shape[axis]]) parts.push_back(from[first + source * split.inner]);
  });
}

Tensor IndexSets::accumulate(const Tensor& sets, std::int64_t axis, bool reverse, bool exclusive) {
  Tensor result = sets.clone();
  const AxisSplit split(sets.shape(), axis);
  split.for_each_line([&](std::int64_t, std::int64_t first) {
    SetId total = 0;
    for (std::int64_t i = 0; i < split.length; ++i) {
      SetId& set = elements<SetId>(result)[first + (reverse ? split.length - 1 - i : i) * split.inner];
      const SetId parts[] = {total, set};
      const SetId before = std::exchange(total, unite(parts));
      set = exclusive ? before : total;
    }
  });
  return result;
}

Tensor IndexSets::placeholders(const Shape& shape) {
  Tensor result = allocate(int32, shape);
  std::generate_n(elements<SetId>(result), result.size(), [&] { return add({0, 0, false}); });
  return result;
}

void IndexSets::define(const Tensor& placeholders, const Tensor& sets) {
  const SetIds members = sets.broadcast_to(placeholders.shape()).to_vector<SetId>();
  for (std::size_t i = 0; i < members.size(); ++i) {
    lists_[elements<SetId>(placeholders)[i] - positions_ - 1] = {parts_.size(), 1, false};
    parts_.push_back(members[i]);
  }
}

bool IndexSets::same(const Tensor& a, const Tensor& b) {
  const SetIds first = a.to_vector<SetId>(), second = b.to_vector<SetId>();
  Indices in_first, in_second;
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (first[i] == second[i] || (i > 0 && first[i] == first[i - 1] && second[i] == second[i - 1])) continue;
    in_first.clear();
    in_second.clear();
    append_positions(first[i], in_first);
    append_positions(second[i], in_second);
    if (in_first != in_second) return false;
  }
  return true;
}

// A placeholder that is not defined yet counts as a position of its own, past those of the arguments.
void IndexSets::append_positions(SetId set, Indices& positions) {
  if (is_short(set) && parts_of(set).back() <= positions_) {
    for (const SetId part : parts_of(set)) positions.push_back(part - 1);
    return;
  }
  const auto first = std::ssize(positions);
  begin_visit();
  pending_.assign(is_new(set) ? 1 : 0, set);
  while (!pending_.empty()) {
    const SetId next = pending_.back();
    pending_.pop_back();
    if (parts_of(next).empty()) positions.push_back(next - 1);
    for (const SetId part : parts_of(next)) {
      if (is_new(part)) pending_.push_back(part);
    }
  }
  std::sort(positions.begin() + first, positions.end());
}

}  // namespace spool::detail
