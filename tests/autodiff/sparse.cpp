#include <random>
#include <spool/real.hpp>
#include <spool/wrap.hpp>

#include "autodiff/sparse_checks.hpp"
#include "core/builtins.hpp"
#include "op/registry.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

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
      {"indices from x, by rows", {2, 3}, 18, [](const Var& x) { return sort(x, -1); }},
      {"scatter by x, by rows",
       {2, 3},
       10,
       [](const Var& x) {
         return scatter_add(x, argmax(x, 1, true), square(x[{all, Range(0, 1)}]), 1);
       }},
      {"solves", {3, 2}, 12, vmap([](const Var& x) {
         return solve(stack({x, x * x}) + 9 * eye(2, float64), x);
       })},
      {"determinants", {3, 2, 2}, 12, [](const Var& x) { return det(x); }},
      {"constant branch",
       {3},
       3,
       [](const Var& x) {
         return cond(
             scalar(true), [&] { return sin(x); }, [&] { return cumsum(x); });
       }},
      {"a stencil in a scan",
       {8},
       34,
       [](const Var& x) { return scan(tridiagonal, {x / 4}, {}, {.length = 2}).state[0]; }},
      {"a long scan of a batch", {3, 2}, 12, vmap([](const Var& x) {
         const auto turn = [](const Var& y) { return y + 0.01 * stack({y[1], -sin(y[0])}); };
         return scan(turn, {x}, {}, {.length = 40}).state[0];
       })},
      {"a loop for each example", {3, 3}, 15, vmap([](const Var& x) {
         const auto step = [](const Var& y) { return stack({y[0] / 2, y[1] + y[0], y[2] * cos(y[1])}); };
         return while_loop([](const Var& y) { return abs(y[0]) > 0.05; }, step, {x})[0][Range(1)];
       })},
      {"a root for each example", {3, 2}, 12, vmap([](const Var& x) {
         return root([&](const Var& y) { return cube(y) + 2 * y + sum(y) / 2 - x; }, x);
       })},
      {"a check", {4}, 4, [](const Var& x) { return checked(x, x < 100, "too large"); }},
      {"an equation for each example", {3, 2}, 12, vmap([](const Var& x) {
         const auto swing = [](const Var&, const Var& y) { return stack({y[1], -sin(y[0])}); };
         return odeint(swing, x, numbers({0, 0.1}))[-1];
       })},
      {"a scan that looks up",
       {12},
       12,
       [](const Var& x) { return scan([&](const Var& i) { return sin(x[i]); }, {}, {arange(12)}).stacked; }},
      {"a scan that counts",
       {12},
       9,
       [](const Var& x) {
         const auto step = [&](const Var& total, const Var& i) { return Vars{total + x[max(i - 3, 0)], i + 1}; };
         return scan(step, {number(0), scalar<std::int64_t>(0)}, {}, {.length = 12}).state[0];
       }},
      {"a scan that counts through steps with nothing to follow",
       {2},
       2,
       [](const Var& x) {
         const auto step = [](const Var& i, const Var& row) { return Vars{i + 1, sin(row[min(i / 6, 1)])}; };
         return scan(step, {scalar<std::int64_t>(0)}, {pad(reshape(x, {1, 2}), {6, 0}, {0, 0})}).stacked;
       }},
      {"a scan whose mask opens late",
       {2},
       3,
       [](const Var& x) {
         const auto step = [&](const Var& y, const Var& open) { return y + open * sin(x[0]); };
         return scan(step, {x}, {cast(arange(12) < 2, float64)}, {.reverse = true}).state[0];
       }},
      {"scan",
       {3},
       6,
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
    CHECK(near(to_dense(curvature), reshape(hessian(objective)(x), {curvature.rows, curvature.columns}), 1e-11));
  }
}

TEST_CASE("the examples of a vmap stay apart in Jacobians and Hessians") {
  for (const Case& example : cases()) {
    if (!example.name.ends_with("for each example") && example.name != "solves") continue;
    INFO(example.name);
    const Var like = zeros({20, example.shape[1]}, float64);
    CHECK(SparseJacobian(example.f, like).sweeps() <= example.shape[1]);
    CHECK(sparse_hessian([&](const Var& v) { return sum(cube(example.f(v))); }, like).sweeps() == example.shape[1]);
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

TEST_CASE("a scan that looks up neighbours has a banded Hessian") {
  const Var x = noise(1, {30});
  const Function by_sequence = [](const Var& v) {
    return sum(scan([&](const Var& i) { return sin(v[i] * v[i + 1]); }, {}, {arange(29)}).stacked[0]);
  };
  const Function by_counter = [](const Var& v) {
    const auto step = [&](const Var& total, const Var& i) { return Vars{total + sin(v[i] * v[i + 1]), i + 1}; };
    return scan(step, {number(0), scalar<std::int64_t>(0)}, {}, {.length = 29}).state[0];
  };
  for (const Function& f : {by_sequence, by_counter}) {
    CHECK(sparse_hessian(f, x).sweeps() == 3);
    check_sparse_hessian(f, x);
  }
}

TEST_CASE("dense rows and columns together take a few sweeps") {
  const Var x = noise(1, {50});
  const Function arrow = [](const Var& v) { return concat({sin(v) * v[0], sum(cube(v), {}, true)}); };
  CHECK(SparseJacobian(arrow, x).sweeps() == 3);
  check_sparse_jacobian(arrow, x);

  const Function shared_factor = [](const Var& v) { return v[-1] * sum(sin(v)); };
  CHECK(sparse_hessian(shared_factor, x).sweeps() == 2);
  check_sparse_hessian(shared_factor, x);
}

TEST_CASE("every colouring recovers random patterns with dense lines") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    INFO(trial);
    const std::int64_t rows = 1 + random() % 90, columns = 1 + random() % 90;
    const std::int64_t dense_rows = random() % 3, dense_columns = random() % 3, rarity = 1 + random() % 40;
    Numbers mask;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const bool is_dense = i / columns < dense_rows || i % columns < dense_columns;
      mask.push_back(random() % rarity == 0 || (is_dense && random() % 8 != 0) ? 1 : 0);
    }
    const Var a = tensor(mask, {rows, columns}) * noise(trial, {rows, columns}), x = noise(trial, {columns});
    check_sparse_jacobian([&](const Var& v) { return matmul(a, sin(v)); }, x);
    const std::int64_t size = std::min(rows, columns);
    const Var square_part = a[{Range(0, size), Range(0, size)}];
    check_sparse_hessian([&](const Var& v) { return sum(v * matmul(square_part, v)); }, x[Range(0, size)]);
  }
}

TEST_CASE("one dense block among many rows is swept in groups") {
  const Var block = noise(1, {70, 70}), x = noise(2, {40'000});
  const auto f = [&](const Var& v) { return concat({matmul(block, v[Range(0, 70)]), 3 * v[Range(70)]}); };
  const SparseJacobian slopes(f, x);
  CHECK(slopes.sweeps() == 70);
  CHECK(near(slopes(x).values, concat({reshape(block, {-1}), full({40'000 - 70}, 3, float64)})));
}

TEST_CASE("a pattern takes several arguments, and a Hessian gives one triangle") {
  const Var x = noise(1, {4}), scale = noise(2, {2, 1}), off = zeros({4}, float64), on = noise(3, {4});
  const Function f = [](const Var& v, const Var& weights, const Var& s) { return s * weights * tridiagonal(v); };
  const Function cost = [&](const Vars& all) { return sum(f(all)[0]); };
  const Vars blocks = jacobian(f, {2, 0})({x, on, scale});
  const Var expected = concat({reshape(blocks[0], {8, 2}), reshape(blocks[1], {8, 4})}, 1);
  const SparseJacobian slopes(f, {x, off, scale}, {2, 0});
  CHECK(near(to_dense(slopes(x, on, scale)), expected));
  CHECK(slopes.pattern().column_indices == slopes(x, on, scale).column_indices);
  CHECK(near(to_dense(SparseJacobian(cost, {x, off, scale}, {2, 0})(x, on, scale)), sum(expected, 0, true)));

  const Function flat = [&](const Var& z) { return cost(z[Range(0, 4)], on, reshape(z[Range(4)], {2, 1})); };
  const Var whole = hessian(flat)(concat({x, reshape(scale, {2})}));
  const auto part = [&](Triangle triangle) {
    return to_dense(sparse_hessian(cost, {x, off, scale}, {0, 2}, triangle)(x, on, scale));
  };
  CHECK(near(part(Triangle::both), whole));
  CHECK(near(part(Triangle::lower), tril(whole)));
  CHECK(near(part(Triangle::upper), triu(whole)));

  CHECK_REFUSES(slopes(x), "3 arguments", "got 1");
  CHECK_REFUSES(slopes(x, scale, scale), "argument 1");
  CHECK_REFUSES(SparseJacobian(f, {x, off, scale}, {3}), "argument 3");
  CHECK_REFUSES(SparseJacobian(f, {x, off, scale}, {}), "no argument");
  CHECK_REFUSES(SparseJacobian(f, {x, cast(off, float32), scale}, {0, 1}), "one type");
  CHECK_REFUSES(sparse_hessian(tridiagonal, x), "one float");
}

TEST_CASE("a pattern follows whatever its function captures") {
  for (const std::int64_t size : {3, 100}) {
    const Var x = noise(1, {size});
    Tensor written = zeros({size}, float64);
    Var rebound = zeros({size}, float64);
    Numbers memory(size);
    const Var wrapped = wrap(std::span(memory));
    double number = 0;
    bool sums = false;
    const auto shifted = [](const Var& v, std::int64_t by) { return pad(v, {-by}, {by}); };
    const Function f = [&](const Var& v) {
      const Var y = v + written * shifted(v, 1) + rebound * shifted(v, 2) + wrapped * shifted(v, -1);
      return (sums ? cumsum(y) : y) + number * shifted(v, -2);
    };
    const SparseJacobian slopes(f, x);
    const Function compiled = compile([&](const Var& v) { return slopes(v).values; });
    const auto entries = [&] {
      CHECK(near(to_dense(slopes(x)), jacobian(f)(x)));
      return std::ssize(slopes.pattern().column_indices);
    };
    const auto check_compiled = [&] {
      const Var values = compiled(x);
      CHECK(near(values, slopes(x).values));
    };
    CHECK(entries() == size);
    check_compiled();
    written.copy_from(noise(2, {size}).value());
    check_compiled();
    CHECK(entries() == 2 * size - 1);
    rebound = noise(3, {size});
    check_compiled();
    CHECK(entries() == 3 * size - 3);
    memory[1] = 2;
    check_compiled();
    CHECK(entries() == 3 * size - 2);
    number = 0.5;
    CHECK(entries() == 4 * size - 4);
    sums = true;
    entries();
  }
}

TEST_CASE("a pattern follows what code on Reals captures") {
  const Var x = noise(1, {100});
  double coupling = 0;
  std::size_t reach = 1;
  const Function f = [&](const Var& v) {
    const std::vector<Real> u = unpack(v);
    std::vector<Real> y;
    for (std::size_t i = 0; i < u.size(); ++i) y.push_back(sin(u[i]) + coupling * u[i] * u[(i + reach) % u.size()]);
    return pack(y);
  };
  const Function cost = [&](const Var& v) { return sum(f(v)); };
  const SparseJacobian slopes(f, x), curvature = sparse_hessian(cost, x, Triangle::lower);
  for (const auto& change : {std::pair(0.0, 1), {1e-9, 1}, {2.0, 1}, {2.0, 7}}) {
    std::tie(coupling, reach) = change;
    CHECK(near(to_dense(slopes(x)), jacobian(f)(x)));
    CHECK(near(to_dense(curvature(x)), tril(hessian(cost)(x))));
  }
}

TEST_CASE("a function may reuse a tensor, and its pattern may be differentiated in what it captures") {
  const Var x = noise(1, {70});
  Tensor buffer = zeros({70}, float64);
  check_sparse_jacobian(
      [&](const Var& v) {
        buffer.copy_from(full({70}, 2, float64));
        const Var first = buffer * v;
        buffer.copy_from(full({70}, 3, float64));
        return first + buffer * square(v);
      },
      x);

  Var coupling = zeros({70}, float64);
  const SparseJacobian slopes([&](const Var& v) { return v + coupling * pad(v, {-1}, {1}); }, x);
  const auto total = [&](const Var& c) {
    coupling = c;
    return sum(slopes(x).values);
  };
  CHECK(near(grad(total)(zeros({70}, float64)), cast(arange(70) < 69, float64)));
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
  running.structure.kind = detail::Structure::general;
  CHECK(entries() == 18);
  running.structure = {};
  CHECK(entries() == 36);

  running.structure.kind = detail::Structure::cumulative;
  CHECK_REFUSES(detail::Registry().add(detail::OpDef(running)), "test.Running", "lacks `axes`");
}
