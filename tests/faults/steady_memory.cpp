// Memory that is kept from step to step, and memory that must not be.
#include "runtime/buffer_pool.hpp"
#include "sweep.hpp"
#include "training_loops.hpp"

namespace spool::testing {
namespace {

TEST_CASE("training keeps memory flat") {
  using bench::Loop;
  constexpr std::int64_t kEarly = 3 * bench::kStepsPerEpoch, kLate = 8 * bench::kStepsPerEpoch;
  for (const Loop loop : {Loop::eager, Loop::compiled, Loop::trainer}) {
    CAPTURE(loop);
    std::int64_t early = 0, late = 0;
    bench::train_for(loop, kLate, [&](std::int64_t step, double) { (step <= kEarly ? early : late) = live_bytes(); });
    // The trainer's history has a record for each epoch.
    CHECK(late > 0);
    CHECK(late - early <= (loop == Loop::trainer ? std::int64_t{8 * sizeof(EpochRecord)} : 0));
  }
}

TEST_CASE("a large workspace is kept for the next call, until it is released or its function ends") {
  constexpr std::int64_t kLarge = detail::WorkspaceBuffer::kMinSpare;
  const auto outer_sum = [](const Var& x) { return sum(matmul(x, transpose(x))[{Range(0, 2), Range(0, 2)}]); };
  const Var larger = ones({4200, 1}), large = ones({4100, 1});
  const std::int64_t before = bytes_in_use();
  const auto is_kept = [&] { return live_bytes() - before >= kLarge; };
  {
    const Function f = compile(outer_sum);
    CHECK(near(f(larger), 4));
    REQUIRE(is_kept());
    CHECK(near(f(large), 4));
    CHECK(live_bytes() - before >= 4200 * 4200 * 4);
    CHECK(live_bytes() - before < 2 * kLarge);
    release_cached_memory();
    CHECK(!is_kept());
    f(large);
    CHECK(is_kept());
  }
  CHECK(!is_kept());
}

}  // namespace
}  // namespace spool::testing
