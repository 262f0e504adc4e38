// Sets of input positions, one for each element of a tensor.
//
// A set is an id: 0 is empty, 1 to n hold one position each, and any other is the union of earlier sets. Unions are
// spelled out only for the final result, so a sum over everything costs one list however many elements use it.
// A tensor of sets is an int64 tensor of ids, which ordinary operators can move about.
#pragma once

#include <functional>
#include <spool/tensor.hpp>

namespace spool::detail {

using Indices = std::vector<std::int64_t>;

class IndexSets {
 public:
  explicit IndexSets(std::int64_t positions) : starts_(positions + 2), positions_(positions) {}

  /// For each element of the input, the set of its own position.
  static Tensor singletons(const Shape& shape);

  /// A tensor whose element i is the union of the sets that `collect(i, parts)` appends.
  Tensor build(const Shape& shape, const std::function<void(std::int64_t, Indices&)>& collect);
  /// The elementwise union of tensors that broadcast to `shape`.
  Tensor merge(const std::vector<Tensor>& tensors, const Shape& shape);
  /// Unites each element of `sets` into the element of the result whose flat position is its target.
  Tensor send(const Tensor& sets, const Tensor& targets, const Shape& shape);
  /// The union over the axes along which `kept` would broadcast to the shape of `sets`.
  Tensor reduce(const Tensor& sets, const Shape& kept);
  /// Position i along `axis` of the result unites the positions `sources[i]` of `sets`.
  Tensor along(const Tensor& sets, std::int64_t axis, const std::vector<Indices>& sources);
  /// The running union along an axis.
  Tensor accumulate(const Tensor& sets, std::int64_t axis, bool reverse, bool exclusive);

  /// The positions in a set, ascending.
  Indices positions(std::int64_t set);

 private:
  std::span<const std::int64_t> parts_of(std::int64_t set) const;
  std::int64_t unite(Indices& parts);

  /// Set s is the union of parts_[starts_[s]] up to parts_[starts_[s + 1]].
  Indices starts_;
  Indices parts_;
  std::int64_t positions_;
  /// For each set, the call of positions() that last reached it.
  Indices visited_;
  std::int64_t visit_ = 0;
};

/// 0, 1, … in row-major order.
Tensor flat_positions(const Shape& shape);

}  // namespace spool::detail
