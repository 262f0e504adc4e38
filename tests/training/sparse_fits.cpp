// least_squares() with many unknowns, against dense linear algebra and closed forms.
#include <random>
#include <spool/rotations.hpp>
#include <spool/solvers.hpp>

#include "engine/expect.hpp"
#include "solvers/gathered_jacobian.hpp"
#ifdef SPOOL_TEST_CHOLMOD
#include <spool/cholmod.hpp>
#endif

using namespace spool;
using namespace spool::testing;

namespace {

using Positions = std::vector<std::int64_t>;
using RealList = std::vector<Real>;

// Linear residuals, `height` for each pair of a first and a second block of unknowns.
struct BlockSystem {
  BlockSystem(int seed, int firsts, int first_size, int seconds, int second_size, int height)
      : columns(firsts * first_size + seconds * second_size), width(first_size + second_size) {
    std::mt19937 random(seed);
    const int pairs = std::max(firsts, seconds) * (3 + width / height);
    for (int pair = 0; pair < pairs; ++pair) {
      const int a = firsts > seconds ? pair % firsts : static_cast<int>(random() % firsts), b = pair % seconds;
      for (int row = 0; row < height; ++row) {
        for (int k = 0; k < first_size; ++k) used.push_back(a * first_size + k);
        for (int k = 0; k < second_size; ++k) used.push_back(firsts * first_size + b * second_size + k);
      }
    }
    entries = noise(seed, {pairs * height, width}).to_vector();
    right = noise(seed + 1, {pairs * height}).to_vector();
  }

  std::int64_t rows() const { return std::ssize(right); }

  Var residuals(const Var& x) const {
    return sum(tensor(entries, {rows(), width}) * x[tensor(used, {rows(), width})], 1) - tensor(right);
  }

  RealList on_reals(const RealList& x) const {
    RealList all;
    for (std::int64_t row = 0, entry = 0; row < rows(); ++row) {
      Real total = -right[row];
      for (int k = 0; k < width; ++k, ++entry) total += entries[entry] * x[used[entry]];
      all.push_back(total);
    }
    return all;
  }

  Var dense() const {
    Numbers all(rows() * columns);
    for (std::size_t entry = 0; entry < used.size(); ++entry)
      all[entry / width * columns + used[entry]] = entries[entry];
    return tensor(all, {rows(), columns});
  }

  Verdict is_solved_by(const Fit& fit) const {
    if (!fit.converged() || fit.degrees_of_freedom != rows() - columns) return {"not converged, or the wrong rank"};
    const Var a = dense(), inverse = solve(matmul(transpose(a), a), eye(columns, float64));
    return all_near({tensor(fit.values), fit.covariance},
                    {matmul(inverse, matmul(tensor(right), a)), inverse * fit.loss / fit.degrees_of_freedom}, 1e-8);
  }

  std::int64_t columns, width;
  Positions used;
  Numbers entries, right;
};

// A walk from 0 whose steps are each measured as 1. Element i is then i + 1, and so is its variance.
RealList walk(const RealList& x) {
  RealList all = {x[0] - 1};
  for (std::size_t i = 1; i < x.size(); ++i) all.push_back(expm1(x[i] - x[i - 1] - 1));
  return all;
}

Numbers near_walk(int count) { return (cast(arange(count), float64) + 1 + noise(1, {count})).to_vector(); }

}  // namespace

TEST_CASE("a sparse fit has the dense solution and covariance, however its function runs") {
  // Single unknowns, a graph of blocks, two kinds of bundle, and blocks that are cut into several panels.
  for (const BlockSystem& system :
       {BlockSystem(1, 40, 1, 40, 1, 1), BlockSystem(2, 12, 3, 14, 3, 3), BlockSystem(3, 3, 9, 40, 3, 2),
        BlockSystem(4, 5, 5, 45, 2, 1), BlockSystem(5, 4, 35, 9, 7, 20)}) {
    CAPTURE(system.columns);
    Numbers x(system.columns);
    CHECK(system.is_solved_by(least_squares([&](const RealList& at) { return system.on_reals(at); }, x)));
#ifdef SPOOL_TEST_CHOLMOD
    x.assign(x.size(), 0);
    CHECK(system.is_solved_by(
        least_squares([&](const RealList& at) { return system.on_reals(at); }, x, {.cholesky = Cholmod::make})));
#endif
    for (const bool reads : {false, true}) {
      const Var p = parameter(zeros({system.columns}, float64));
      CHECK(system.is_solved_by(
          least_squares([&] { return system.residuals(reads && p[0].item() > 1e9 ? -p : p); }, {p})));
    }
  }
}

TEST_CASE("gathered blocks give the Jacobian, and are not claimed for rows that interact") {
  constexpr std::int64_t kRows = 12, kUnknowns = 60;
  const Var a = tensor(Positions{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 19, -1}),
            b = tensor(Positions{1, 0, 2, 9, 9, 9, 3, 2, 1, 0, 5, 4});
  const Var mix = noise(1, {kRows, kRows}), at = noise(2, {kUnknowns});
  const auto rows = [&](const Var& x, const Var& index) { return reshape(x, {20, 3})[index]; };
  const auto edge = [](const Var& p, const Var& q) { return so3::log(so3::compose(so3::exp(p), so3::exp(q))); };
  const std::vector<std::pair<bool, Function>> cases = {
      {true, [&](const Var& x) { return vmap(edge)(rows(x, a), rows(x, b)); }},
      {true, [&](const Var& x) { return sum(sin(rows(x, a)) * exp(x[Range(57)] * x[0]), 1); }},
      {true,
       [&](const Var& x) {
         return cos(rows(concat({ones({3}, float64), x[Range(3)]}), a)) * rows(x, b);
       }},
      {true, [&](const Var& x) { return transpose(softmax(transpose(rows(x, a)), 0)) * stop_gradient(sum(x)); }},
      {true, [&](const Var& x) { return cast(square(cast(rows(x, a), float32)), float64); }},
      {true,
       [&](const Var& x) {
         return concat({x[Range(1)] / (2 + x[Range(0, -1)]), x[a], mix[0], cumsum(x[Range(0, 4)], 0)});
       }},
      {true, [&](const Var& x) { return matmul(mix, sin(x[a])) * x[b]; }},
      {true,
       [&](const Var& x) {
         return reshape(sin(rows(x, a)), {3, kRows})[0] * x[b];
       }},
      {false, [&](const Var& x) { return sin(x) - mean(x); }},
      {false, [&](const Var& x) { return sin(x) * sin(x)[tensor(Positions(kUnknowns, 3))]; }},
      {false, [&](const Var& x) {
         return cumsum(square(concat({x, x})), 0);
       }}};
  for (std::size_t c = 0; c < cases.size(); ++c) {
    CAPTURE(c);
    const Function f = [&](const Var& x) { return reshape(cases[c].second(x), {-1}); };
    const auto gathered = detail::GatheredJacobian::make(f, kUnknowns);
    CHECK((gathered != nullptr) == cases[c].first);
    if (!gathered) continue;
    detail::Jacobian blocks;
    gathered->evaluate(at.to_vector(), blocks);
    const Var direction = noise(3, {kUnknowns});
    CHECK(near(tensor(blocks.times(direction.to_vector())), jvp(f, {at}, {direction}).tangents[0],
               c == 4 ? 1e-6 : 1e-12));
  }
}

TEST_CASE("a large fit gives errors and bands for the elements asked for") {
  Numbers x = near_walk(3000);
  const Fit fit = least_squares(walk, x, {.absolute_sigma = true});
  CHECK(fit.converged());
  CHECK(near(number(x.back()), 3000));
  CHECK(fit.standard_errors.empty());
  CHECK(near(tensor(fit.standard_errors_of({2499, 3})), numbers({50, 2}), 1e-8));
  CHECK(near(fit.covariance_of({9, 1999}), matrix<double>({{10, 10}, {10, 2000}}), 1e-8));
  CHECK(near(fit.band([](const RealList& at) { return at[199] - at[99]; }).upper, 100 + 19.59964, 1e-6));
  CHECK_REFUSES(fit.standard_errors_of({3000}), "no element 3000");
  CHECK_REFUSES(fit.covariance_of({-1}), "no element -1");
}

TEST_CASE("a sparse fit tells what the data do not determine") {
  Numbers x = near_walk(100);
  x.insert(x.end(), {0, 7});
  const auto floating = [](const RealList& at) {
    RealList all = walk(RealList(at.begin(), at.begin() + 100));
    all[0] = at[100] - 5;
    all.push_back(at[100] - 3);
    return all;
  };
  const Fit fit = least_squares(floating, x, {.absolute_sigma = true});
  CHECK(fit.converged());
  CHECK(x[101] == 7);
  CHECK(fit.degrees_of_freedom == 1);
  CHECK(fit.unidentifiable.size() == 101);
  CHECK(near(number(fit.standard_errors[100]), std::sqrt(0.5), 1e-9));
  CHECK(near(fit.band([](const RealList& at) { return at[64] - at[0]; }).upper, 64 + 8 * 1.959964, 1e-6));
}

TEST_CASE("bounded sparse fits meet the optimality conditions") {
  for (int seed = 0; seed < 6; ++seed) {
    const BlockSystem system(seed, 20, 1 + seed % 3, 50, 1 + seed % 2, 2);
    Numbers x(system.columns);
    const Fit fit = least_squares([&](const RealList& at) { return system.on_reals(at); }, x,
                                  {.lower = Numbers(x.size(), 0), .upper = Numbers(x.size(), 0.3)});
    CHECK(fit.converged());
    CHECK(fit.at_bound.size() > 10);
    CHECK(near(clip(tensor(x) - matmul(fit.residuals, system.dense()), 0, 0.3), tensor(x), 1e-8));
  }
}

TEST_CASE("a sparse fit keeps digits that the normal equations would lose") {
  const Var t = 2e3 + cast(arange(12), float64), c = parameter(zeros({20, 3, 1}, float64));
  const auto coefficient = [&](std::int64_t k) { return reshape(slice(c, 1, k, k + 1), {20, 1}); };
  const Fit fit = least_squares(
      [&] { return coefficient(0) + coefficient(1) * t + coefficient(2) * square(t) - square(t - 2e3); }, {c});
  CHECK(fit.converged());
  CHECK(fit.unidentifiable.empty());
  CHECK(near(reshape(c[7], {3}), numbers({4e6, -4e3, 1}), 1e-7));
}

TEST_CASE("a residual that reads every unknown does not fill the factor") {
  constexpr int kCount = 20'000;
  const Var target = noise(1, {kCount}), p = parameter(zeros({kCount}, float64));
  const Fit fit = least_squares([&] { return Vars{p - target, sum(p) - 100}; }, {p}, {.absolute_sigma = true});
  CHECK(fit.converged());
  CHECK(near(p, target + (100 - sum(target)) / (kCount + 1), 1e-7));
  CHECK(near(number(fit.standard_errors_of({5})[0]), std::sqrt(1 - 1.0 / (kCount + 1)), 1e-8));
}

TEST_CASE("a sparse fit follows a branch that changes its pattern") {
  const auto on_reals = [](const RealList& x) {
    RealList all;
    for (std::size_t i = 0; i < x.size(); ++i)
      all.push_back(x[0] < 0.5 ? x[i] - 1 : x[i] + x[(i + 7) % x.size()] / 2 - 1.2);
    return all;
  };
  Numbers x(80);
  CHECK(least_squares(on_reals, x).converged());
  CHECK(near(tensor(x), full({80}, 0.8, float64)));

  const Var p = parameter(zeros({80}, float64));
  const auto on_vars = [&] { return p[0].item() < 0.5 ? p - 1 : p + concat({p[Range(7)], p[Range(0, 7)]}) / 2 - 1.2; };
  CHECK(least_squares(on_vars, {p}).converged());
  CHECK(near(p, full({80}, 0.8, float64)));
}

TEST_CASE("the residuals along a recurrence share their history") {
  // Each of 60 series is a running mean of its own level, 40 steps long.
  const auto series = [](const RealList& levels) {
    RealList all;
    for (std::size_t j = 0; j < levels.size(); ++j) {
      Real state = 0;
      for (int step = 1; step <= 40; ++step) {
        state = 0.9 * state + 0.1 * exp(levels[j]);
        all.push_back(state - (1.0 + j) * (1 - std::pow(0.9, step)));
      }
    }
    return all;
  };
  Numbers x(60, 1);
  const Fit fit = least_squares(series, x, {.absolute_sigma = true});
  double information = 0;
  for (int step = 1; step <= 40; ++step) information += std::pow(60 * (1 - std::pow(0.9, step)), 2);
  CHECK(near(number(x[59]), std::log(60.0)));
  CHECK(near(number(fit.standard_errors[59] * std::sqrt(information)), 1, 1e-9));
}

TEST_CASE("a sparse fit converges through noise, and not on wrong derivatives") {
  for (const int count : {100, 600}) {
    for (const double scatter : {0.0, 0.1}) {
      const auto noisy = [&](const RealList& x) {
        RealList all = walk(x);
        for (int i = 0; i < count; ++i) {
          all[i] += 1e-6 * std::sin(1e9 * x[i].value());
          all.push_back(x[i] - (i + 1) + scatter * std::sin(9 * i));
        }
        return all;
      };
      Numbers x = near_walk(count);
      CHECK(least_squares(noisy, x).converged());
    }
    const auto reversed = [](RealList x) {
      for (Real& element : x) element = 2 * element.value() - element;
      return walk(x);
    };
    Numbers x = near_walk(count);
    CHECK(least_squares(reversed, x).stop == StopReason::no_progress);
  }
}

TEST_CASE("a large dense fit is right whatever its condition number") {
  const Var u = noise(1, {150, 60}), v = noise(2, {60, 60}) + 3 * eye(60, float64), truth = noise(3, {60});
  for (const double decay : {0.0, 0.1, 0.3}) {
    const Var a = matmul(u * exp(-decay * cast(arange(60), float64)), v), p = parameter(zeros({60}, float64));
    const Fit fit = least_squares([&] { return sinh(matmul(a, p - truth)); }, {p});
    CHECK(fit.converged());
    CHECK(fit.unidentifiable.empty());
    CHECK(near(p, truth, 1e-7));
  }
}

TEST_CASE("dense fits of any shape reach a stationary point, and count their rank") {
  for (const auto& [rows, columns] : {std::pair(700, 60), std::pair(30, 70), std::pair(9, 9), std::pair(1, 4)}) {
    const Var a = noise(rows, {rows, columns}), b = noise(1, {rows}), p = parameter(zeros({columns}, float64));
    const Fit fit = least_squares([&] { return matmul(a, p) - b; }, {p});
    CHECK(fit.converged());
    CHECK(fit.degrees_of_freedom == std::max(0, rows - columns));
    CHECK(near(matmul(fit.residuals, a), zeros({columns}, float64), 1e-9));
    CHECK(std::ssize(fit.unidentifiable) == (rows < columns ? columns : 0));
  }
}
