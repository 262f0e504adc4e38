#include "core/batching.hpp"

namespace spool::detail {

Var example(const Batched& call, std::size_t i) {
  return call.mapped[i] ? filled(0, call.dtype(i), shape_of(call[i], 1)) : call[i];
}

Var with_batch(const Batched& call, std::size_t i) {
  return call.mapped[i] ? call[i] : expand(call[i], {call.count, shape_of(call[i])});
}

Vars all_with_batch(const Batched& call) {
  Vars inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    inputs.push_back(call.op.shape_values.has(i) ? call[i] : with_batch(call, i));
  }
  return inputs;
}

Var with_example_rank(const Var& batch, std::int64_t rank) {
  const std::int64_t missing = rank + 1 - batch.rank();
  return missing <= 0 ? batch : unsqueeze(batch, axis_range(1, missing + 1));
}

Axes past_batch(Axes axes) {
  for (std::int64_t& axis : axes) axis = past_batch(axis);
  return axes;
}

Var past_batch(const Var& axes) { return settled(where(axes < 0, axes, axes + 1)); }

Var merge_front(const Var& x) { return reshape(x, {extent(x, 0, 2), shape_of(x, 2)}); }

Var split_front(const Var& x, const Var& like) { return reshape(x, {shape_of(like, 0, 2), shape_of(x, 1)}); }

Vars batch_by_broadcasting(const Batched& call) {
  std::int64_t rank = 0;
  for (std::size_t i = 0; i < call.size(); ++i) rank = std::max(rank, example_rank(call, i));
  Vars inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    inputs.push_back(call.mapped[i] ? with_example_rank(call[i], rank) : call[i]);
  }
  return call.with_inputs(inputs);
}

Vars batch_as_leading_axis(const Batched& call) { return call.with_inputs(all_with_batch(call)); }

Vars batch_past_axis(const Batched& call) {
  return call.op.apply_all(all_with_batch(call), call.attrs.with("axis", past_batch(call.integer("axis"))),
                           call.outputs);
}

}  // namespace spool::detail
