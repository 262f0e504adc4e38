// Every row of the operator table, exported as C. The C does not depend on the instruction set, so this runs once, as
// the test codegen.table.
#include "accuracy_cases.hpp"
#include "codegen/batch.hpp"
#include "table.hpp"

namespace spool::test {
namespace {

// The results of a row, and then the gradients of a loss whose cotangent differs from element to element.
Function with_sine_gradients(const Function& f) {
  return [f](Vars arguments) {
    Tape tape;
    Vars watched;
    for (Var& x : arguments) {
      if (is_float(x.dtype())) watched.push_back(x = tape.watch(x));
    }
    Vars results = f(arguments);
    Var loss;
    for (const Var& y : results) {
      if (is_float(y.dtype())) loss = loss.defined() ? loss + cast(sum(sin(y)), loss.dtype()) : sum(sin(y));
    }
    if (!loss.defined() || watched.empty()) return results;
    for (const Var& gradient : tape.gradient(loss, watched)) results.push_back(gradient);
    return results;
  };
}

}  // namespace

TEST_CASE("exported C matches the engine on every row of the table" * doctest::test_suite("c") * doctest::skip()) {
  testing::CBatch batch;
  for_each_row([&](const Row& row) {
    if (row.op == "SparseSolve" || has_narrow_input(row)) return;  // Export refuses them.
    const auto compare = [&](DType dtype, std::int64_t n) {
      if (!definition_of(row).types.has(dtype) || (row.floats_only && !is_float(dtype))) return;
      const std::string label = fmt::format("{}, row {}, {}, n = {}", row.op, &row - table().data(), dtype, n);
      const Vars arguments = draw(row, dtype, n).vars;
      // A row that casts may round a float64 result to float32 on the way.
      batch.compare(label, with_sine_gradients(row.f), arguments, row.op == "Cast" ? 1e-3 : 3e-5);
    };
    for (const DType dtype : {float32, float64, int32, int64, boolean}) compare(dtype, kN);
    const auto has_free_size = [](const Input& x) { return std::count(x.shape.begin(), x.shape.end(), kN) > 0; };
    if (std::none_of(row.inputs.begin(), row.inputs.end(), has_free_size)) return;
    compare(float32, 0);
    compare(float32, 1);
  });
  for (const AccuracyCase& sample : long_sum_cases()) batch.compare(sample.name, sample.f, sample.arguments, 1e-6);
  for (const DType dtype : {float32, float64}) {
    for (const AccuracyCase& sample : normalization_cases(dtype))
      batch.compare(sample.name, sample.f, sample.arguments);
    const Var singular = reshape(cast(arange(1, 10), dtype), {3, 3});
    batch.compare("Hessian of a singular Det", hessian(det), {singular});
    batch.compare("Hessian of repeated eigenvalues", hessian([](X a) { return sum(cube(eigh(a).values)); }),
                  {eye(2, dtype)});
  }
  batch.finish();
}

}  // namespace spool::test
