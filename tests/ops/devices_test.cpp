// Every row on a fake device, which shows that no rule or lowering reads elements or mixes devices.
#include <doctest/doctest.h>

#include <spool/tape.hpp>
#include <spool/transforms.hpp>

#include "devices/fake.hpp"
#include "table.hpp"

namespace spool::test {
namespace {

// What decides a shape stays on the host.
Vars uploaded_arguments(const Row& row, Vars arguments, Device device) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!row.inputs[i].fixed) arguments[i] = arguments[i].to(device);
  }
  return arguments;
}

// The results, and then the gradients of a loss of them.
Vars results_and_gradients(const Row& row, Vars arguments) {
  Tape tape;
  Vars watched;
  for (Var& argument : arguments) {
    if (is_float(argument.dtype())) watched.push_back(argument = tape.watch(argument));
  }
  Vars results = row.f(arguments);
  Var loss = scalar(0.0);
  for (const Var& y : results) loss = is_float(y.dtype()) ? loss + sum(sin(cast(y, float64))) : loss;
  for (const Var& gradient : tape.gradient(loss, watched)) results.push_back(gradient);
  return results;
}

Vars tangents_along_arguments(const Function& f, const Vars& arguments) {
  Vars directions;
  for (const Var& argument : arguments) directions.push_back(is_float(argument.dtype()) ? argument : Var());
  return jvp(f, arguments, directions).tangents;
}

Vars for_two_examples(const Row& row, const Function& f, Vars arguments) {
  std::vector<std::optional<int>> axes;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    axes.push_back(row.inputs[i].fixed ? unmapped : std::optional(0));
    if (axes.back()) arguments[i] = stack({arguments[i], arguments[i]});
  }
  return vmap(f, axes)(arguments);
}

// These apply Solve or Eigh, which run on the host.
bool factorises(const Row& row) {
  return row.op == "Inverse" || row.op == "LinearSolve" || row.op == "EigenBlocks" ||
         row.op.starts_with("BlockEigenvalues");
}

// Lists of sizes may be on the host.
void check_on_a_device(const std::function<Vars(const Row&, const Vars&)>& compute) {
  const testing::FakeDevices fake;
  for_each_row([&](const Row& row) {
    if (std::all_of(row.inputs.begin(), row.inputs.end(), [](const Input& input) { return input.fixed; })) return;
    if (has_narrow_input(row)) return;
    const DType dtype = definition_of(row).types.has(float64) ? float64
                        : definition_of(row).types.has(int64) ? int64
                                                              : boolean;
    for (const std::int64_t n : {0, 1, 70}) {
      INFO("n = ", n);
      const Vars arguments = draw(row, dtype, n).vars;
      const Vars uploaded = uploaded_arguments(row, arguments, fake.gpu);
      fake.traffic();
      const Vars results = compute(row, uploaded);
      const testing::Traffic traffic = fake.traffic();
      if (!reads_values(row) && !fake.refused.contains(row.op) && !factorises(row)) {
        CHECK(traffic.waits == 0);
        CHECK(traffic.largest_upload <= 64 * sizeof(double));
      }
      for (const Var& result : results) CHECK((result.device() == fake.gpu || row.op == "Shape"));
      CHECK(disparity(results, compute(row, arguments), 1e-9) == "");
    }
  });
}

}  // namespace

TEST_SUITE("operator table on a device") {
  TEST_CASE("values and gradients stay on the device") { check_on_a_device(results_and_gradients); }

  TEST_CASE("tangents of values and gradients stay on the device") {
    check_on_a_device([](const Row& row, const Vars& arguments) {
      return tangents_along_arguments([&](const Vars& xs) { return results_and_gradients(row, xs); }, arguments);
    });
  }

  TEST_CASE("batches stay on the device") {
    check_on_a_device([](const Row& row, const Vars& arguments) {
      const Function f = [&](const Vars& xs) { return results_and_gradients(row, xs); };
      return for_two_examples(row, f, arguments);
    });
  }
}

}  // namespace spool::test
