// The pieces that batching rules are made of.
#pragma once

#include "core/shapes.hpp"

namespace spool::detail {

/// The rank of one example of input i.
inline std::int64_t example_rank(const Batched& call, std::size_t i = 0) {
  return call.rank(i) - (call.mapped[i] ? 1 : 0);
}

/// A value with the type and shape of one example of input i, for its shape alone.
Var example(const Batched& call, std::size_t i = 0);

/// Input i with a batch axis, whether it was mapped or not.
Var with_batch(const Batched& call, std::size_t i);

/// All the inputs, with a batch axis on each but those that decide shapes.
Vars all_with_batch(const Batched& call);

/// A batch whose examples have been given leading axes of size 1, up to `rank`.
Var with_example_rank(const Var& batch, std::int64_t rank);

/// An example's axis as an axis of the batch.
constexpr std::int64_t past_batch(std::int64_t axis) { return axis < 0 ? axis : axis + 1; }
Axes past_batch(Axes axes);
Var past_batch(const Var& axes);

/// Merges the first two axes, and splits them again into those of `like`.
Var merge_front(const Var& x);
Var split_front(const Var& x, const Var& like);

/// The rule for operators that broadcast their inputs against each other.
Vars batch_by_broadcasting(const Batched& call);

/// The rule for operators that treat all leading axes alike.
Vars batch_as_leading_axis(const Batched& call);

/// The rule for operators that work along the attribute "axis".
Vars batch_past_axis(const Batched& call);

}  // namespace spool::detail
