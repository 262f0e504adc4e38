// The gradient of a misfit in the source of Poisson's equation on a square grid, in several ways. Each is timed from
// the source to the gradient, so it solves twice. A process has only one peak of memory, so the hungriest way comes
// last.
#include <numeric>
#include <spool/spool.hpp>

#include "harness.hpp"
#include "peak_memory.hpp"

using namespace spool;
using bench::peak_megabytes;

namespace {

using Numbers = std::vector<double>;

Var laplacian(const Var& u) {
  const Var p = pad(u, {1, 1}, {1, 1});
  const Range inner(1, -1), before(0, -2), after(2);
  return 4 * u - p[{before, inner}] - p[{after, inner}] - p[{inner, before}] - p[{inner, after}];
}

// Conjugate gradients in plain loops, to the default tolerance of conjugate_gradient().
Numbers solve_by_hand(const Numbers& b, std::int64_t n) {
  const auto dot = [](const Numbers& x, const Numbers& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  Numbers x(b.size()), residual = b, direction = b, image(b.size());
  for (double squared = dot(b, b), goal = 1e-24 * squared; squared > goal;) {
    for (std::int64_t i = 0; i < n; ++i) {
      for (std::int64_t j = 0; j < n; ++j) {
        const double* at = &direction[i * n + j];
        image[i * n + j] =
            4 * *at - (i > 0 ? at[-n] : 0) - (i + 1 < n ? at[n] : 0) - (j > 0 ? at[-1] : 0) - (j + 1 < n ? at[1] : 0);
      }
    }
    const double distance = squared / dot(direction, image), before = squared;
    for (std::size_t k = 0; k < b.size(); ++k) {
      x[k] += distance * direction[k];
      residual[k] -= distance * image[k];
    }
    squared = dot(residual, residual);
    for (std::size_t k = 0; k < b.size(); ++k) direction[k] = residual[k] + squared / before * direction[k];
  }
  return x;
}

void measure(std::int64_t n, bool dense_too) {
  const Var source = random_uniform(1, {n, n}, float64);
  const auto by_hand = [&] { return solve_by_hand(solve_by_hand(source.to_vector(), n), n); };
  const Var expected = tensor(by_hand(), {n, n});
  const double baseline = bench::median_microseconds(by_hand);
  fmt::print("| Way | Eager, ms | Compiled, ms | Compiled / by hand | Peak so far, MB |\n|---|--:|--:|--:|--:|\n");
  fmt::print("| Conjugate gradients by hand | | {:.1f} | 1.00 | {:.0f} |\n", baseline / 1e3, peak_megabytes());

  const auto report = [&](const char* name, const Function& solution) {
    const Function eager = grad([&](const Var&f) { return sum(square(solution(f))) / 2; }), compiled = compile(eager);
    const auto time = [&](const Function& gradient) {
      if (!(norm(gradient(source) - expected).item() <= 1e-8 * norm(expected).item()))
        throw Error(std::string(name) + " gives another gradient");
      return bench::median_microseconds([&] { gradient(source); });
    };
    const double slow = time(eager), fast = time(compiled);
    fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} | {:.0f} |\n", name, slow / 1e3, fast / 1e3, fast / baseline,
               peak_megabytes());
  };
  const auto equation = [](const Var& f) { return [f](const Var& u) { return laplacian(u) - f; }; };
  const auto attached = [&](const LinearSolver& solver) {
    return [=](const Var& f) { return as_root(equation(f), conjugate_gradient(laplacian, stop_gradient(f)), solver); };
  };
  report("`conjugate_gradient`", [](const Var& f) { return conjugate_gradient(laplacian, f); });
  report("`as_root` with `cg_solver`", attached(cg_solver()));
  report("`root` with `cg_solver`",
         [&](const Var& f) { return root(equation(f), zeros_like(f), {.linear_solver = cg_solver()}); });
  const Csr matrix = SparseJacobian(laplacian, source)(source);
  report("`sparse_solve`", [&](const Var& f) { return sparse_solve(matrix, reshape(f, {-1})); });
  report("`as_root` with `sparse_solver`", attached(sparse_solver()));
  report("`root` with `sparse_solver`",
         [&](const Var& f) { return root(equation(f), zeros_like(f), {.linear_solver = sparse_solver()}); });
  if (dense_too) report("`as_root` with the dense Jacobian", attached({}));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::int64_t n = argc > 1 ? std::atoll(argv[1]) : 64;
  if (n <= 0 || argc > 3 || (argc == 3 && std::string_view(argv[2]) != "--dense")) {
    fmt::print(stderr, "usage: {} [POINTS_PER_SIDE [--dense]]\n", argv[0]);
    return 2;
  }
  set_threads(1);
  measure(n, argc == 3);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}: {}\n", argv[0], error.what());
  return 1;
}
