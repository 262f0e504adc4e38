// Sparse products and solves, conjugate gradients, and roots that use them.
#include <thread>

#include "derivatives.hpp"

namespace spool::test {
namespace {

using IndexList = std::vector<std::int64_t>;

// A ring of 6 nodes. Each position on the diagonal comes twice.
Csr ring(X values) {
  IndexList rows, columns;
  for (std::int64_t i = 0; i < 6; ++i) {
    rows.insert(rows.end(), {i, i, (i + 1) % 6, i});
    columns.insert(columns.end(), {i, (i + 1) % 6, i, i});
  }
  return sparse_matrix(6, 6, rows, columns, reshape(values, {24}));
}

Var dense_ring(X values) {
  const Var identity = eye(6, float64), next = concat({identity[Range(1)], identity[Range(0, 1)]});
  const auto part = [&](int k) { return values[{all, k, new_axis}]; };
  return (part(0) + part(3)) * identity + part(1) * next + flip(part(2) * next);
}

Var each_node(const Line& values) { return expand(tensor(values), {6, 4}); }

// The second difference between two ends that are held at zero.
Var laplacian(X u) {
  const Var padded = pad(u, {1}, {1});
  return 2 * u - padded[Range(2)] - padded[Range(0, -2)];
}

}  // namespace

TEST_SUITE("linear solvers") {
  TEST_CASE("sparse products and solves match dense ones, with their derivatives") {
    // General, positive definite, negative definite, indefinite, and with zeros on the diagonal.
    for (const Var& values : {noise(1, {6, 4}), each_node({2, -1, -1, 1}), each_node({-2, 1, 1, -1}),
                              each_node({0.25, 1, 1, 0.25}), each_node({0, 1, 1, 0})}) {
      const Var b = noise(2, {2, 6, 2}), e = noise(3, {6, 4});
      const auto sparse = [&](X t) {
        const Csr a = ring(values + t * e);
        return weighted(sparse_solve(a, b * exp(t))) + weighted(sparse_matmul(sparse_transpose(a), b)) +
               weighted(sparse_matmul(a, sin(sparse_solve(a, b[{0, all, 0}]))));
      };
      const auto dense = [&](X t) {
        const Var a = dense_ring(values + t * e);
        return weighted(solve(a, b * exp(t))) + weighted(matmul(flip(a), b)) +
               weighted(matmul(a, sin(solve(a, b[{0, all, 0}]))));
      };
      check_same_derivatives(sparse, dense, 3);
    }
    check_as_graph(gradient_function([](X v, X b) { return sparse_matmul(ring(v * v), sparse_solve(ring(v), b)); }),
                   {noise(1, {6, 4}), noise(2, {6, 3})});
  }

  TEST_CASE("a band with a dense row and column is solved to rounding, even if the band alone is singular") {
    constexpr std::int64_t kBand = 400;
    IndexList rows, columns;
    for (std::int64_t i = 0; i < kBand; ++i) {
      rows.insert(rows.end(), {i, i, (i + 1) % kBand, i, kBand});
      columns.insert(columns.end(), {i, (i + 1) % kBand, i, kBand, i});
    }
    const Var b = noise(1, {kBand + 1});
    const auto each = [](const Line& values) { return expand(tensor(values), {kBand, 5}); };
    const Var border = noise(2, {kBand, 5}) * tensor<double>({0, 0, 0, 1, 1});
    for (const Var& values :
         {noise(3, {kBand, 5}), each({2, -1, -1, 1, 1}), each({2 + 1e-9, -1, -1, 1, 1}),
          each({1, -2, 0, 0, 0}) + border, each({1e-7, 3e-8, 0, 0, 0}) + border, each({1, 1, 0, 1, 1e9}) + border}) {
      const Csr a = sparse_matrix(kBand + 1, kBand + 1, rows, columns, reshape(values, {-1}));
      const auto check_solves = [&](const Csr& matrix, X x) {
        Csr sizes = matrix;
        sizes.values = abs(matrix.values);
        const Var scales = sparse_matmul(sizes, ones_like(x)) * reduce_max(abs(x)) + abs(b);
        CHECK(reduce_max(abs(sparse_matmul(matrix, x) - b) / scales).item() < 1e-12);
      };
      const Pullback solved = vjp([&](X right) { return sparse_solve(a, right); }, {b});
      check_solves(a, solved.values[0]);
      check_solves(sparse_transpose(a), solved.pull(b));
    }
  }

  TEST_CASE("a plan solves with the matrix that it is given, on each of several threads") {
    const Function f = compile([](X v, X b) { return sparse_solve(ring(v), b); });
    const Var b = noise(4, {6});
    const Vars matrices = {noise(5, {6, 4}), each_node({2, -1, -1, 1}), each_node({3, -1, -1, 1})};
    std::atomic<int> wrong = 0;
    const auto work = [&] {
      for (int i = 0; i < 30; ++i)
        wrong += mismatch(f(matrices[i / 2 % 3], b), solve(dense_ring(matrices[i / 2 % 3]), b), 1e-10).empty() ? 0 : 1;
    };
    work();
    std::thread other(work);
    work();
    other.join();
    CHECK(wrong == 0);
  }

  TEST_CASE("a sparse matrix that is singular, malformed or not finite does not give a number") {
    const Var b = ones({6}, float64), one = tensor<double>({1});
    CHECK(error_of([&] { sparse_solve(ring(each_node({0, 0, 0, 0})), b); }) == doctest::Contains("singular"));
    CHECK(error_of([&] { sparse_solve(sparse_matrix(99, 99, {0}, {0}, one), ones({99}, float64)); }) ==
          doctest::Contains("singular"));
    CHECK(std::isnan(sparse_solve(ring(each_node({kNaN, 0, 0, 1})), b)[0].item()));
    CHECK(error_of([&] { sparse_matrix(2, 2, {2}, {0}, one); }) == doctest::Contains("entry 0 is at (2, 0)"));
    CHECK(error_of([&] { sparse_matmul({1, 6, {0, 2}, {0}, one}, b); }) == doctest::Contains("row_starts"));
    CHECK(error_of([&] { sparse_matmul({1, 5, {0, 1}, {0}, one}, b); }) == doctest::Contains("does not fit"));
    CHECK(error_of([&] { sparse_solve({1, 6, {0, 1}, {0}, one}, b); }) == doctest::Contains("must be square"));
    CHECK(error_of([&] { applied("SparseSolve")(one, arange(1) + 6, arange(1), unsqueeze(b, {1})); }) ==
          doctest::Contains("index 6 is out of range"));
    const Graph graph = trace([&](X v) { return sparse_solve(ring(v), b); }, {{"v", float64, {24}}});
    CHECK(error_of([&] { to_onnx(graph); }) == doctest::Contains("no ONNX form"));
  }

  TEST_CASE("conjugate gradients have the derivatives of the solution") {
    const Var a = dense_ring(each_node({2, -1, -1, 1})), b = noise(6, {6}), e = noise(7, {6, 6});
    const Function jacobi = [](X r) { return r / 3; };
    // The direction is not symmetric, and the second right-hand side starts at zero.
    for (const double start : {1.0, 0.0}) {
      const CgOptions options = start == 0 ? CgOptions{.preconditioner = jacobi} : CgOptions();
      const auto iterated = [&](X t) {
        return weighted(conjugate_gradient([&](X x) { return matmul(a + t * e, x); }, b * (start + t), options));
      };
      check_same_derivatives(
          iterated, [&](X t) { return weighted(solve(a + t * e, b * (start + t))); }, 3);
    }
    const Function smooth = [](X weight, X right) {
      return conjugate_gradient([&](X x) { return -laplacian(x) - square(weight) * x; }, right);
    };
    check_as_graph(gradient_function(smooth), {noise(8, {9}), noise(9, {9})});
    for (const double scale : {1e-30, 1e30}) {
      const Var right = cast(noise(9, {200}) * scale, float32);
      CHECK(mismatch(laplacian(conjugate_gradient(laplacian, right) / scale), right / scale, 1e-3) == "");
    }
  }

  TEST_CASE("conjugate gradients that do not converge are an error") {
    const Function failures[] = {[](X b) { return conjugate_gradient(laplacian, b, {.max_iterations = 2}); },
                                 [](X b) { return conjugate_gradient([](X x) { return x - mean(x); }, b + 1); },
                                 [](X b) {
                                   return conjugate_gradient([](X x) { return matmul(noise(1, {9, 9}), x); }, b);
                                 },
                                 [](X b) { return conjugate_gradient([](X x) { return 4 * x + 1e-3; }, b); },
                                 [](X b) { return conjugate_gradient(laplacian, b / 0.0); }};
    for (const Function& f : failures) {
      for (const Function& form : {f, compile(f)})
        CHECK(error_of([&] { form(noise(2, {9})); }) == doctest::Contains("did not converge"));
    }
  }

  TEST_CASE("roots have the same derivatives with any linear solver") {
    const Var source = noise(3, {7});
    // One whose own derivative is zero.
    const LinearSolver own = [](const Function& multiply, X b) {
      return stop_gradient(solve(jacobian(multiply)(b), b));
    };
    for (const LinearSolver& solver : {sparse_solver(), cg_solver(), own}) {
      const double wind = solver.target_type() == cg_solver().target_type() ? 0 : 0.3;
      const auto solved_by = [&](const LinearSolver& chosen) -> Function {
        return [&, chosen](X t) {
          const auto f = [&](X u) {
            return laplacian(u) + (1 + t) * cube(u) + wind * pad(u, {1}, {-1}) - source * exp(t);
          };
          return weighted(root(f, zeros({7}, float64), {.linear_solver = chosen}));
        };
      };
      check_same_derivatives(solved_by(solver), solved_by({}), 2);
      check_as_graph(grad(solved_by(solver)), {scalar(0.25)});
    }
  }

  TEST_CASE("as_root forms no dense Jacobian when it is given a solver") {
    constexpr std::int64_t kSize = 2000;
    for (const LinearSolver& solver : {sparse_solver(), cg_solver()}) {
      const auto total = [&](X source) {
        return sum(as_root([&](X u) { return laplacian(u) + u - source; }, zeros_like(source), solver));
      };
      CHECK(compile(trace(grad(total), {{"source", float64, {kSize}}})).workspace_bytes() <
            100 * kSize * sizeof(double));
      CHECK(mismatch(grad(total)(zeros({kSize}, float64))[kSize / 2], scalar(1.0), 1e-9) == "");
    }
  }
}

}  // namespace spool::test
