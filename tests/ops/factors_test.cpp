// qr, svd and lstsq, at every shape and where the rank drops or singular values repeat.
#include "derivatives.hpp"
#include "lower/cost.hpp"

namespace spool::test {
namespace {

Var with_singular_values(const Line& values, std::int64_t rows) {
  const auto n = std::ssize(values);
  return matmul(qr(noise(1, {rows, n})).q * tensor(values), flip(qr(noise(2, {n, n})).q));
}

Var gram(X a) { return a.size(-2) >= a.size(-1) ? matmul(flip(a), a) : matmul(a, flip(a)); }

bool is_all_finite(X x) { return std::isfinite(sum(x).item()); }

Vars both_factorisations(X a) {
  const SvdFactors s = svd(a);
  const QrFactors f = qr(a);
  return {s.u, s.s, s.v, f.q, f.r};
}

}  // namespace

TEST_SUITE("orthogonal factors") {
  TEST_CASE("qr and svd give back matrices of any shape, rank and scale") {
    for_each_setting([](const Setting& s) {
      for (const Shape& shape : {Shape{1, 1}, Shape{4, 4}, Shape{2, 5, 3}, Shape{3, 6}, Shape{40, 35}, Shape{0, 3}}) {
        const std::int64_t m = shape[shape.size() - 2], k = std::min(m, shape.back());
        const Var full = noise(3, shape), low = matmul(noise(4, {m, 2}), noise(5, {2, shape.back()}));
        const Function f = s.compiled ? compile(both_factorisations) : Function(both_factorisations);
        const detail::Scoped forced(detail::force_scalar_code, s.as_scalar_code);
        for (const Var& a : {full, expand(low, shape), round(full), full * 0}) {
          for (const double scale : {1.0, s.huge() / 8, s.tiny() * 1024}) {
            INFO(to_string(shape), " at ", scale);
            Vars r = f(Vars{cast(a * scale, s.dtype)});
            for (Var& factor : r) factor = cast(factor, float64);
            const double tolerance = 5 * tolerance_of(s.dtype);
            CHECK(mismatch(matmul(r[0] * unsqueeze(r[1] / scale, {-2}), flip(r[2])), a, tolerance) == "");
            CHECK(mismatch(matmul(r[3], triu(r[4]) / scale), a, tolerance) == "");
            for (const Var& q : {r[0], r[2], r[3]})
              CHECK(mismatch(matmul(flip(q), q), expand(eye(k, float64), {shape_of(q, 0, -2), 1, 1}), tolerance) == "");
            CHECK(mismatch(r[1], sort(abs(r[1]), -1, true), 0) == "");
          }
        }
      }
      CHECK(differs(s.value([](X a) { return svd(a).s; }, Array{{2, 2}, {1, kInf, 0, 1}}), {kNaN, kNaN}) == "");
      CHECK(differs(s.value([](X a) { return svd(a).s[1] * 1e30; }, Array{{2, 2}, {1, 0, 0, 1e-30}}), {1}) == "");
    });
  }

  TEST_CASE("qr, svd and lstsq differentiate, save and map, tall or wide") {
    for (const Shape& shape : {Shape{4, 2}, Shape{3, 3}, Shape{2, 4}}) {
      INFO(to_string(shape));
      const Vars arguments = {noise(6, shape), noise(7, {shape[0]})};
      const Function f = [](X a, X b) {
        Vars results = both_factorisations(a);
        results.push_back(lstsq(a, b));
        return results;
      };
      CHECK_NOTHROW(check_gradients(f, arguments));
      check_as_graph(gradient_function(f), arguments);
    }
  }

  TEST_CASE("a smooth function of repeated or zero singular values has two derivatives") {
    // Each function of the singular values, and the same function of the Gram matrix.
    const std::pair<Function, Function> pairs[] = {
        {[](X s) { return sum(square(s)); }, [](X g) { return sum(g * eye(3, float64)); }},
        {[](X s) { return sum(square(square(s) - 1)); }, [](X g) { return sum(square(g - eye(3, float64))); }},
        {[](X s) { return prod(1 + square(s)); }, [](X g) { return det(g + eye(3, float64)); }}};
    for (const Var& a :
         {diagonal_matrix({1, 1, 1}), with_singular_values({2, 2, 0}, 5), with_singular_values({3, 0, 0}, 3),
          flip(with_singular_values({2, 1, 1}, 4)), Var(zeros({4, 3}, float64))}) {
      for (const auto& pair : pairs) {
        INFO("function ", &pair - pairs, " at ", to_string(a));
        const Var e = noise(8, a.shape());
        check_same_derivatives(on_line([&](X m) { return pair.first(svd(m).s); }, a, e),
                               on_line([&](X m) { return pair.second(gram(m)); }, a, e), 2);
      }
    }
  }

  TEST_CASE("a simple singular value and its vectors have every derivative, whatever the others do") {
    for (const Var& a : {with_singular_values({3, 1, 1}, 4), with_singular_values({3, 0, 0}, 4)}) {
      const auto by_svd = [](X m) {
        const SvdFactors f = svd(m);
        return weighted(f.s[0] * f.u[{all, 0, new_axis}] * f.v[{all, 0}]);
      };
      const auto by_powers = [](X m) {
        Var projector = gram(m);
        for (int i = 0; i < 6; ++i) projector = matmul(projector, projector) / sum(square(projector));
        return weighted(matmul(m, projector));
      };
      check_same_derivatives(on_line(by_svd, a, noise(9, {4, 3})), on_line(by_powers, a, noise(9, {4, 3})), 3);
    }
    for (const std::int64_t rows : {3, 5}) {
      const Var a = with_singular_values({3, 2, 0}, rows);
      CHECK_NOTHROW(check_gradients([](X m) { return svd(m).v[{all, 2}]; }, {a}));
      if (rows == 3) CHECK_NOTHROW(check_gradients([](X m) { return square(svd(m).u[{all, 2}]); }, {a}));
    }
    const Var graded = diagonal_matrix({1, 1e-12});
    CHECK(differs(grad([](X m) { return svd(m).s[1]; })(graded), {0, 0, 0, 1}) == "");
  }

  TEST_CASE("a derivative of the factors that does not exist is not finite, or is an error") {
    const Var tied = with_singular_values({2, 2, 1}, 4), low = with_singular_values({2, 0, 0}, 4);
    const std::pair<Function, Var> cases[] = {{[](X m) { return svd(m).s[0]; }, tied},
                                              {[](X m) { return sum(svd(m).s); }, low},
                                              {[](X m) {
                                                 return weighted(svd(m).u[{all, 0}]);
                                               },
                                               tied},
                                              {[](X m) {
                                                 return weighted(svd(m).u[{all, 2}]);
                                               },
                                               low},
                                              {[](X m) {
                                                 return weighted(svd(m).v[{all, 2}]);
                                               },
                                               low},
                                              {[](X m) { return weighted(qr(m).q); }, low},
                                              {[](X m) { return weighted(lstsq(m, noise(1, {4}))); }, low}};
    for (const auto& [f, a] : cases) {
      const Var value = f(a);
      INFO(to_string(value));
      CHECK(!is_all_finite(grad(f)(a)));
      CHECK(!is_all_finite(compile(grad(f))(a)));
      if (&f > &cases[1].first) CHECK(!is_all_finite(jvp(f, {a}, {noise(2, {4, 3})}).tangents[0]));
    }
    CHECK_NOTHROW(check_gradients([](X m) { return qr(m).q[{all, 0}]; }, {low}, {.order = 1}));
    const Function shrunk = grad([](X m) {
      const SvdFactors f = svd(m);
      return matmul(f.u * log(f.s), flip(f.v))[{0, 1}];
    });
    CHECK(error_of([&] { shrunk(eye(2, float64)); }) == doctest::Contains("symmetric_function"));
  }

  TEST_CASE("lstsq gives the shortest solution, and loses no more digits than the problem does") {
    const Var a = noise(10, {2, 6, 3}), b = noise(11, {6, 2});
    const auto by_normal_equations = [](X m, X right) { return solve(matmul(flip(m), m), matmul(flip(m), right)); };
    check_same_derivatives(on_line([&](X m) { return weighted(lstsq(m, b)); }, a, noise(12, a.shape())),
                           on_line([&](X m) { return weighted(by_normal_equations(m, b)); }, a, noise(12, a.shape())),
                           3);
    const Var twice = matrix<double>({{1, 1}, {2, 2}, {2, 2}});
    CHECK(differs(lstsq(twice, tensor<double>({2, 4, 4})), {1, 1}) == "");
    CHECK(differs(lstsq(flip(twice), tensor<double>({8, 10})), {1, 2, 2}) == "");
    CHECK_NOTHROW(check_gradients([&](X right) { return lstsq(twice, right); }, {noise(13, {3})}));
    CHECK(differs(lstsq(zeros({0, 2}, float64), zeros({0}, float64)), {0, 0}) == "");

    const Var hard = with_singular_values({1, 1e-5, 1e-10}, 8), x = noise(14, {3});
    const Function scaled = [&](X t) { return lstsq(hard * t, matmul(hard, x)); };
    const Pushforward solution = jvp(scaled, {scalar(1.0)}, {scalar(1.0)});
    CHECK(mismatch(solution.values[0], x, 1e-5) == "");
    CHECK(mismatch(solution.tangents[0], -x, 1e-5) == "");
    CHECK(error_of([&] { lstsq(a, x); }) ==
          doctest::Contains("lstsq: cannot solve float64[2, 6, 3] against float64[3]"));
  }
}

}  // namespace spool::test
