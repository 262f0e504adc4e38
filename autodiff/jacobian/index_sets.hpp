// Sets of argument positions, one for each element of a tensor.
//
// A set is an id: 0 is empty, 1 to n hold one position each, and any other is a list of ids. A short list is copied
// into the unions that use it, so that a union which adds nothing makes no new set. A long one is only referred to, and
// is spelled out for the final result alone, so a sum over everything costs one list however many elements use it.
// A tensor of sets is an int32 tensor of ids, which ordinary operators can move about.
#pragma once

#include <span>
#include <spool/tensor.hpp>

#include "runtime/function_ref.hpp"

namespace spool::detail {

using Indices = std::vector<std::int64_t>;
using SetId = std::int32_t;
using SetIds = std::vector<SetId>;

class IndexSets {
 public:
  explicit IndexSets(std::int64_t positions);

  /// For each element of an argument, the set of its own position. Those start at `first`.
  static Tensor singletons(std::int64_t first, const Shape& shape);
  /// The empty set, which broadcasts to any shape.
  static Tensor none() { return zeros({}, int32); }

  /// A tensor whose element i is the union of the sets that `collect(i, parts)` appends.
  Tensor build(const Shape& shape, FunctionRef<void(std::int64_t, SetIds&)> collect);
  /// The elementwise union of tensors that broadcast against each other.
  Tensor merge(std::span<const Tensor> tensors);
  /// Unites each element of `sets` into the element of the result whose flat position is its target.
  Tensor send(const Tensor& sets, const Tensor& targets, const Shape& shape);
  /// The union over the axes along which `kept` would broadcast to the shape of `sets`.
  Tensor reduce(const Tensor& sets, const Shape& kept);
  /// Position i along `axis` of the result unites the positions `sources[i]` of `sets`.
  Tensor along(const Tensor& sets, std::int64_t axis, const std::vector<Indices>& sources);
  /// The running union along an axis.
  Tensor accumulate(const Tensor& sets, std::int64_t axis, bool reverse, bool exclusive);

  /// Sets whose members are given later, by define(). Those may include the sets themselves, as in a loop's state.
  Tensor placeholders(const Shape& shape);
  /// `sets` broadcasts to the shape of the placeholders.
  void define(const Tensor& placeholders, const Tensor& sets);

  /// Whether two tensors of one shape have the same members in each element.
  bool same(const Tensor& a, const Tensor& b);
  /// Appends the positions in a set, ascending.
  void append_positions(SetId set, Indices& positions);

 private:
  struct List {
    std::size_t start;
    std::int32_t size;
    /// Whether unions copy it.
    bool is_short;
  };

  std::span<const SetId> parts_of(SetId set) const;
  bool is_short(SetId set) const { return set > positions_ && lists_[set - positions_ - 1].is_short; }
  SetId add(const List& list);
  SetId unite(std::span<const SetId> sets);
  /// Starts a traversal, in which is_new() is true once for each set.
  void begin_visit();
  bool is_new(SetId set) { return std::exchange(visited_[set], visit_) != visit_; }

  SetId positions_;
  /// Of the sets after the singletons.
  std::vector<List> lists_;
  SetIds parts_;
  /// For each set, the traversal that last reached it.
  std::vector<std::uint32_t> visited_;
  std::uint32_t visit_ = 0;
  SetIds pending_;
};

/// 0, 1, … in row-major order, as int64.
Tensor flat_positions(const Shape& shape);

}  // namespace spool::detail
