// A KV cache, which a plan updates where it lies.
#include "agreement.hpp"

namespace spool::test {
namespace {

// Writes `row` at `position`, and then reads the row at `read`, which may be out of range.
Vars write_then_read(const Var& cache, const Var& position, const Var& row, const Var& read) {
  const Var written = scatter(cache, expand(position, row.shape()), row, 0);
  return {written, gather(written, read)};
}

Var index(std::int64_t value) { return tensor<std::int64_t>({value}); }

}  // namespace

TEST_CASE("a cache that is both an input and an output is updated in place, unless the run fails") {
  const Var before = noise(1, {300, 40}), row = noise(2, {1, 40});
  const Vars expected = write_then_read(before, index(5), row, index(5));
  const Plan plan = compile(trace_on(write_then_read, {before, index(5), row, index(5)}));
  Workspace workspace(plan);
  std::vector<Tensor> outputs = plan.make_outputs();
  const auto run = [&](const Tensor& cache, std::int64_t position, std::int64_t read) {
    const std::vector<Tensor> inputs = {cache, index(position).value(), row.value(), index(read).value()};
    return plan.run(workspace, inputs, outputs).ok();
  };
  CHECK(run(before.value(), 5, 5));
  check_close({outputs[0], outputs[1], before}, {expected[0], expected[1], noise(1, {300, 40})}, 0);

  outputs[0] = before.value().clone();
  CHECK_FALSE(run(outputs[0], 300, 0));
  CHECK_FALSE(run(outputs[0], 7, 300));
  check_close({outputs[0]}, {before}, 0);
  CHECK(run(outputs[0], 5, 5));
  check_close({outputs[0], outputs[1]}, expected, 0);
}

TEST_CASE("a cache is not overwritten while its old elements are still needed") {
  const auto f = [](const Var& cache, const Var& position, const Var& row) {
    const Var written = write_then_read(cache, position, row, position)[0];
    return Vars{written, matmul(written, transpose(cache))};
  };
  const Vars arguments = {noise(1, {300, 40}), index(5), noise(2, {1, 40})};
  const Plan plan = compile(trace_on(f, arguments));
  Workspace workspace(plan);
  const std::vector<Tensor> inputs = tensors_of(arguments);
  std::vector<Tensor> outputs = plan.make_outputs();
  outputs[0] = inputs[0];
  CHECK(occurrences(plan.run(workspace, inputs, outputs).message(), "overlaps") == 1);
}

TEST_CASE("a cache that is a parameter needs no second copy, and a call that fails leaves it alone") {
  const Var cache = parameter(zeros({3000, 40}, float64)), row = noise(2, {1, 40});
  const auto step = [&](const Var& position, const Var& read) {
    const Vars results = write_then_read(cache, position, row, read);
    cache.assign(results[0]);
    return results[1];
  };
  CHECK(compile(trace_on(step, {index(0), index(0)})).workspace_bytes() < 3000 * 40);
  const Function compiled = compile(step);
  check_close(compiled(Vars{index(9), index(9)}), {row}, 0);
  CHECK_THROWS_AS(compiled(Vars{index(10), index(3000)}), Error);
  check_close({sum(cache, Axes{0}, true)}, {row}, 0);
}

}  // namespace spool::test
