#include "autodiff/agreement.hpp"
#include "op/registry.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

Var to_dense(const Csr& matrix) {
  const Numbers values = matrix.values.to_vector();
  Numbers dense(matrix.rows * matrix.columns);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (auto i = matrix.row_starts[row]; i < matrix.row_starts[row + 1]; ++i)
      dense[row * matrix.columns + matrix.column_indices[i]] = values[i];
  }
  return tensor(dense, {matrix.rows, matrix.columns});
}

Var tridiagonal(const Var& x) {
  const Var padded = pad(x, {1}, {1});
  return padded[Range(0, -2)] - 2 * sin(x) + square(padded[Range(2)]);
}

Var rosenbrock(const Var& x) {
  return sum(100 * square(x[Range(1)] - square(x[Range(0, -1)])) + square(1 - x[Range(0, -1)]));
}

struct Case {
  std::string name;
  Shape shape;
  // The entries of the pattern, counted from the function's structure.
  std::int64_t entries;
  Function f;
};

std::vector<Case> cases() {
  const Var picks = tensor<std::int64_t>({2, 2, 0}), band = matrix<double>({{1, 2, 0}, {0, 3, 0}, {0, 0, 4}});
  const Var weights = parameter(zeros({3, 3}, float64)), taps = noise(5, {2, 2, 3});
  const auto straight_through =
      custom_vjp([](const Var& x) { return round(x); }, [](const Vars&, const Vars&, const Vars& g) { return g; });
  return {
      {"stencil", {6}, 16, tridiagonal},
      {"broadcast", {2, 3}, 9, [](const Var& x) { return max(x, x[0], 0) * 2; }},
      {"views",
       {2, 3},
       12,
       [](const Var& x) {
         return concat({flatten(transpose(x), 0), tile(x[{Range(0, 1), Range({}, {}, -1)}], {1, 2})}, 1);
       }},
      {"gather", {4}, 3, [=](const Var& x) { return x[picks]; }},
      {"scatter", {3}, 3, [=](const Var& x) { return scatter(x, picks, x * x); }},
      {"scatter_add", {3}, 6, [=](const Var& x) { return scatter_add(x, picks, x * x); }},
      {"masks", {3, 3}, 3, [](const Var& x) { return tril(x) * (1 - eye(3, float64)); }},
      {"reductions",
       {2, 3},
       12,
       [](const Var& x) {
         return concat({logsumexp(x, 0) + prod(x, 0), norm(x, 1) * mean(x, -1)});
       }},
      {"softmax", {2, 3}, 12, [](const Var& x) { return softmax(x, 0); }},
      {"layer_norm",
       {2, 3},
       18,
       [](const Var& x) {
         return layer_norm(x, numbers({1, 2, 3}), numbers({0, 0, 1}));
       }},
      {"cross_entropy", {3, 4}, 12, [=](const Var& x) { return cross_entropy(x, picks, Reduction::none); }},
      {"running", {4}, 10, [](const Var& x) { return cumsum(x) + cumprod(x); }},
      {"constant on the left", {3}, 4, [=](const Var& x) { return matmul(band, x); }},
      {"constant on the right", {2, 2, 3}, 16, [=](const Var& x) { return matmul(x, band); }},
      {"parameter", {3}, 9, [=](const Var& x) { return matmul(weights, x) + weights[0] * x; }},
      {"square", {3, 3}, 45, [](const Var& x) { return matmul(x, x); }},
      {"conv", {1, 2, 6}, 32, [=](const Var& x) { return conv(x, taps, {.strides = {2}, .pads = {1}}); }},
      {"conv_transpose", {1, 2, 3}, 36, [=](const Var& x) { return conv_transpose(x, taps); }},
      {"pools",
       {1, 2, 4, 4},
       32,
       [](const Var& x) {
         return max_pool(x, {2, 2}) * average_pool(x, {2, 2});
       }},
      {"no derivative", {3}, 0, [](const Var& x) { return floor(x) + stop_gradient(x) + cast(x > 0, float64); }},
      {"constant",
       {3},
       0,
       [](const Var&) {
         return numbers({1, 2});
       }},
      {"empty", {0}, 0, [](const Var& x) { return sin(x); }},
      {"indices from x", {4}, 16, [](const Var& x) { return sort(x); }},
      {"bounds from x", {4}, 4, [](const Var& x) { return sum(slice(x, 0, argmax(x), 4)); }},
      {"factorisation", {2, 2}, 4, [](const Var& x) { return det(x); }},
      {"own rule", {3}, 3, straight_through},
      {"checkpoint", {6}, 16, checkpoint(tridiagonal)},
      {"scan",
       {3},
       9,
       [](const Var& x) {
         return scan([](const Var& s, const Var& v) { return Vars{s * v, s + v}; }, {number(1)}, {x}).stacked;
       }},
  };
}

}  // namespace

TEST_CASE("sparse derivatives equal dense ones, from patterns found at another point") {
  for (const Case& example : cases()) {
    INFO(example.name);
    const Var like = zeros(example.shape, float64), x = noise(1, example.shape);
    const Csr slopes = SparseJacobian(example.f, like)(x);
    CHECK(near(to_dense(slopes), reshape(jacobian(example.f)(x), {slopes.rows, slopes.columns})));
    CHECK(slopes.row_starts.back() == example.entries);

    const auto objective = [&](const Var& v) { return sum(cube(example.f(v))); };
    const Csr curvature = sparse_hessian(objective, like)(x);
    CHECK(near(to_dense(curvature), reshape(hessian(objective)(x), {curvature.rows, curvature.columns})));
  }
}

TEST_CASE("10,000 variables take three sweeps") {
  constexpr std::int64_t kSize = 10'000;
  const Var x = noise(1, {kSize});
  const SparseJacobian slopes(tridiagonal, x);
  CHECK(slopes.sweeps() == 3);
  const Csr matrix = slopes(x);
  CHECK(matrix.row_starts.back() == 3 * kSize - 2);
  CHECK(near(matrix.values[Range(0, {}, 3)], -2 * cos(x)));
  CHECK(near(matrix.values[Range(1, {}, 3)], 2 * x[Range(1)]));

  const SparseJacobian curvature = sparse_hessian(rosenbrock, x);
  CHECK(curvature.sweeps() == 3);
  CHECK(near(curvature(x).values[Range(1, {}, 3)], -400 * x[Range(0, -1)]));
}

TEST_CASE("a dense row is swept in reverse, and a dense column forward") {
  const Var x = noise(1, {50});
  const Function row = [](const Var& v) { return concat({v * v, sum(sin(v), {}, true)}); };
  const Function column = [](const Var& v) { return v * v[0]; };
  for (const Function& f : {row, column}) {
    const SparseJacobian slopes(f, x);
    CHECK(slopes.sweeps() == 2);
    CHECK(near(to_dense(slopes(x)), jacobian(f)(x)));
  }
}

TEST_CASE("sparse values can be transformed and saved") {
  const Var x = noise(1, {3});
  const SparseJacobian slopes(tridiagonal, x);
  const auto from_dense = [](const Var& v) {
    return gather(reshape(jacobian(tridiagonal)(v), {-1}), tensor<std::int64_t>({0, 1, 3, 4, 5, 7, 8}));
  };
  check_agreement([&](const Var& v) { return slopes(v).values; }, from_dense, {x});

  CHECK_REFUSES(slopes(noise(1, {4})), "float64[3]", "float64[4]");
  CHECK_REFUSES(SparseJacobian(tridiagonal, arange(3)), "int64");
  CHECK_REFUSES(SparseJacobian([](const Var& v) { return Vars{v, v}; }, x), "one result");
  CHECK_REFUSES(SparseJacobian([](const Var& v) { return v > 0; }, x), "bool");
}

TEST_CASE("an operator's sparsity comes from the structure that it declares, and not from its name") {
  detail::OpDef running = detail::builtin<"CumSum">();
  running.name = "test.Running";
  const Var x = noise(1, {2, 3});
  const Function f = [&](const Var& v) { return running(Vars{v}, {{"exclusive", true}}); };
  const auto entries = [&] {
    const Csr sparse = SparseJacobian(f, x)(x);
    CHECK(near(to_dense(sparse), reshape(jacobian(f)(Vars{x})[0], {6, 6})));
    return sparse.column_indices.size();
  };
  CHECK(entries() == 6);
  running.structure = {};
  CHECK(entries() == 36);

  running.structure.kind = detail::Structure::cumulative;
  CHECK_REFUSES(detail::Registry().add(detail::OpDef(running)), "test.Running", "lacks `axes`");
}
