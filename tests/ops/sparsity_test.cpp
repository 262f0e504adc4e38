// The sparsity patterns of every row of the operator table.
#include "table.hpp"

namespace spool::test {
namespace {

constexpr std::int64_t kSparseExamples = 3;

// The row on a batch. The argument and the result have a line for each example, with the elements of all its floats.
Function on_flat_examples(const Row& row, const Vars& sample) {
  return vmap([&row, sample](const Var& flat) {
    Vars arguments = sample, parts = {zeros({0}, float64)};
    std::int64_t start = 0;
    for (const std::size_t i : floats_among(sample)) {
      if (row.inputs[i].fixed) continue;
      const std::int64_t end = start + sample[i].value().size();
      arguments[i] = cast(reshape(flat[Range(start, end)], sample[i].shape()), sample[i].dtype());
      start = end;
    }
    const Vars results = row.f(arguments);
    for (const Var& y : pick(results, floats_among(results))) parts.push_back(cast(reshape(y, {-1}), float64));
    return concat(parts);
  });
}

Var flat_examples(const Row& row) {
  Vars lines;
  for (unsigned seed = 1; seed <= kSparseExamples; ++seed) {
    const Vars sample = draw(row, float64, 2, seed).vars;
    Vars parts = {zeros({0}, float64)};
    for (const std::size_t i : floats_among(sample)) {
      if (!row.inputs[i].fixed) parts.push_back(cast(reshape(sample[i], {-1}), float64));
    }
    lines.push_back(concat(parts));
  }
  return stack(lines);
}

// An entry that the pattern lacks would change the product.
void check_sparse(const Function& f, const Var& x, bool is_block_diagonal) {
  const Csr matrix = SparseJacobian(f, x)(x);
  const Var direction = random_uniform(1, x.shape(), float64);
  const Line weights = direction.to_vector(), values = matrix.values.to_vector();
  Line product(matrix.rows);
  std::int64_t strays = 0;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const std::int64_t column = matrix.column_indices[entry];
      product[row] += values[entry] * weights[column];
      if (row * kSparseExamples / matrix.rows != column * kSparseExamples / matrix.columns) ++strays;
    }
  }
  if (is_block_diagonal) CHECK(strays == 0);
  CHECK(disparity(reshape(jvp(f, {x}, {direction}).tangents[0], {-1}), Array{{matrix.rows}, product}, 1e-5) == "");
}

}  // namespace

TEST_CASE("every operator's sparse derivatives are right, and keep the examples of a vmap apart") {
  for_each_row([](const Row& row) {
    if (!takes(row, float64)) return;
    const Var x = flat_examples(row);
    if (x.size(1) == 0) return;
    const Function f = on_flat_examples(row, draw(row, float64, 2).vars);
    // Examples with weights of their own become the channels of one convolution, which a pattern couples.
    const bool is_block_diagonal = !row.op.starts_with("Conv");
    check_sparse(f, x, is_block_diagonal);
    INFO("the Hessian");
    const Function loss = [&](const Var& v) { return sum(sin(f(v))); };
    check_sparse(grad(loss), x, is_block_diagonal);
  });
}

}  // namespace spool::test
