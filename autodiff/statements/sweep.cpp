#include "statements/sweep.hpp"

#include <spool/ops/pointwise.hpp>

#include "dispatch/finite.hpp"

namespace spool::detail {

Var Sweep::get(const Slots& slots, const Shape& shape, DType dtype) const {
  const Var directions = gather(slots, shape);
  if (!directions.defined()) return {};
  check_swept(directions);
  return dtype == float64 ? directions : cast(directions, dtype);
}

Tensor Sweep::numbers_of(const Var& direction) {
  if (others_are_recording()) mark_.merge(mark_from(direction));
  const Tensor given = direction.value();
  return given.dtype() == float64 ? given : given.cast(float64);
}

Tensor Sweep::marked(Tensor numbers) const {
  if (!others_are_recording()) return numbers;
  ThreadMark mark = mark_;
  mark.merge(tape_.mark());
  return needs_mark(mark) ? with_mark(std::move(numbers), mark) : std::move(numbers);
}

std::unique_ptr<ScalarSweep> make_scalar_sweep(const Differentiator& owner) {
  if (NumberSweep::suits(owner)) return std::make_unique<NumberSweep>(owner);
  return std::make_unique<RealSweep>(owner);
}

std::unique_ptr<Sweep> make_sweep(const Differentiator& owner, std::span<const Var> seeds) {
  if (std::unique_ptr<Sweep> batched = make_batch_sweep(owner, seeds)) return batched;
  return make_scalar_sweep(owner);
}

void check_swept(const Var& direction) {
  if (context.checking != Checking::on) return;
  if (const std::string found = find_non_finite(direction); !found.empty()) {
    fail(
        "a derivative of arithmetic on Reals has {}. Begin the FiniteCheck before that arithmetic to learn the "
        "operation",
        found);
  }
}

}  // namespace spool::detail
