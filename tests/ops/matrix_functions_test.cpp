// expm, and functions of symmetric matrices at repeated eigenvalues.
#include "derivatives.hpp"

namespace spool::test {
namespace {

Var with_spectrum(const Line& values) {
  const Var q = qr(noise(1, {3, 3})).q;
  return matmul(q * tensor(values), flip(q));
}

Var symmetric_direction() { return noise(2, {3, 3}) + flip(noise(2, {3, 3})); }

Vars tied_matrices() { return {eye(3, float64), with_spectrum({0.5, 2, 2}), with_spectrum({1, 1 + 1e-11, 1 + 1e-6})}; }

Var through_eigh(const Function& f, X a) {
  const Eigensystem system = eigh(a);
  return matmul(system.vectors * f(system.values), flip(system.vectors));
}

}  // namespace

TEST_SUITE("matrix functions") {
  TEST_CASE("expm is accurate at any norm, and in each element of a stiff or a lopsided matrix") {
    for_each_setting([](const Setting& s) {
      const double e = std::exp(1.0), c = std::cos(100.0), sine = std::sin(100.0), huge = s.huge();
      const Array a{{6, 2, 2},
                    {0, 0, 0, 0, 0, -100, 100, 0, 1, 1e8, 0, -1, -1e6, 0, 0, -1e-3, 0, huge, 0, 0, -huge, 0, huge, 0}};
      const Array expected{
          a.shape, {1, 0,    0, 1, c, -sine, sine, c, e, 1e8 * std::sinh(1.0), 0, 1 / e, 0, 0, 0, std::exp(-1e-3),
                    1, huge, 0, 1, 0, 0,     1,    1}};
      CHECK(disparity(s.value(expm, a), expected, 2 * tolerance_of(s.dtype)) == "");
      CHECK(disparity(s.value(expm, Array{{1, 1}, {-50}}) * std::exp(50), {{1, 1}, {1}}, 2 * tolerance_of(s.dtype)) ==
            "");
      CHECK(differs(s.value(expm, Array{{2, 1, 1}, {kNaN, 0}}), {kNaN, 1}) == "");
    });
    CHECK(expm(zeros({0, 0})).shape() == Shape{0, 0});
    CHECK(error_of([] { expm(zeros({2, 3})); }) == doctest::Contains("expm: the matrix has shape [2, 3]"));
  }

  TEST_CASE("expm has the derivatives of its series") {
    const auto series = [](X a) {
      Var total = eye(3, float64);
      for (int k = 40; k > 0; --k) total = eye(3, float64) + matmul(a, total) / k;
      return weighted(total);
    };
    for (const Var& a : {Var(zeros({3, 3}, float64)), 2 * noise(3, {3, 3})}) {
      check_same_derivatives(on_line([](X m) { return weighted(expm(m)); }, a, noise(4, {3, 3})),
                             on_line(series, a, noise(4, {3, 3})), 3);
    }
    check_as_graph(gradient_function(expm), {3 * noise(5, {2, 3, 3})});
  }

  TEST_CASE("the square root and the logarithm have every derivative at repeated eigenvalues") {
    const Function squared = [](X a) { return weighted(matmul(symmetric_sqrt(a), symmetric_sqrt(a))); };
    const Function restored = [](X a) { return weighted(expm(symmetric_log(a))); };
    // The exponential makes the reference depend on t at every order.
    const auto along = [](const Function& f, X a) {
      return on_line([f](X m) { return exp(f(m)); }, a, symmetric_direction());
    };
    for (const Var& a : tied_matrices()) check_same_derivatives(along(squared, a), along(weighted, a), 4);
    for (const Var& a : {tied_matrices()[0], tied_matrices()[2]})
      check_same_derivatives(along(restored, a), along(weighted, a), 3);
    check_as_graph(gradient_function([](X a) { return symmetric_sqrt(a) + symmetric_log(a); }),
                   {with_spectrum({1, 1, 9})});
    CHECK(mismatch(symmetric_sqrt(with_spectrum({0, 0, 4})), with_spectrum({0, 0, 2}), 1e-7) == "");
    CHECK(std::isnan(sum(symmetric_sqrt(with_spectrum({-1, 1, 4}))).item()));
    CHECK(!std::isfinite(sum(gradient_function(symmetric_sqrt)(diagonal_matrix({0, 1}))).item()));
  }

  TEST_CASE("any function has two derivatives at repeated eigenvalues, in its captures too") {
    const Var e = symmetric_direction();
    for (const Var& a : tied_matrices()) {
      const auto spectral = [&](X t) {
        return weighted(symmetric_function([&](X x) { return exp((1 + t) * x); }, a + t * e));
      };
      check_same_derivatives(
          spectral, [&](X t) { return weighted(expm((1 + t) * (a + t * e))); }, 2);
    }
    for (const double gap : {1e-14, 1e-8, 1e-5, 1e-3}) {
      INFO("gap ", gap);
      const auto along = [&](const Function& f, const Line& values) {
        return on_line([f](X m) { return weighted(f(m)); }, with_spectrum(values), e);
      };
      const auto of = [](const Function& f) { return [f](X m) { return symmetric_function(f, m); }; };
      const Line near_zero = {0, gap, 3 * gap}, near_one = {1, 1 + gap, 3};
      check_same_derivatives(along(of([](X x) { return sinh(x); }), near_zero),
                             along([](X m) { return (expm(m) - expm(-m)) / 2; }, near_zero), 2);
      check_same_derivatives(along(of([](X x) { return sqrt(x); }), near_one), along(symmetric_sqrt, near_one), 2);
    }
    const Function logarithm = [](X a) { return symmetric_function([](X x) { return log(x); }, a); };
    CHECK_NOTHROW(check_gradients(logarithm, {with_spectrum({1, 2, 4})}, {.order = 3}));
    CHECK(!std::isfinite(
        nested_slopes(on_line([&](X a) { return weighted(logarithm(a)); }, eye(3, float64), e), 3, 0)(scalar(0.0))
            .item()));
    check_as_graph(gradient_function(logarithm), {with_spectrum({1, 1, 9})});
    // A kink, a jump, and a period between the eigenvalues.
    const Function rough[] = {[](X x) { return relu(x); }, [](X x) { return cast(x > 0, float64); },
                              [](X x) { return sin(x * std::numbers::pi); }};
    for (const Function& f : rough)
      CHECK_NOTHROW(check_gradients([&](X a) { return symmetric_function(f, a); }, {with_spectrum({-4, -4, 4})}));
  }

  TEST_CASE("a gradient through repeated eigenvalues and their vectors is an error that names the remedy") {
    const Function corner = [](X a) { return through_eigh([](X x) { return log(x); }, a)[{0, 1}]; };
    const Function slopes[] = {grad(corner), compile(grad(corner)), hessian(corner), [&](X a) {
                                 return vmap(grad(corner))(stack({a, with_spectrum({1, 2, 3})}));
                               }};
    for (const Function& slope : slopes) {
      CHECK(error_of([&] { slope(diagonal_matrix({1, 1, 3})); }) == doctest::Contains("symmetric_function"));
      CHECK_NOTHROW(slope(diagonal_matrix({1, 2, 3})));
    }
    CHECK(!std::isfinite(jvp(corner, {eye(3, float64)}, {symmetric_direction()}).tangents[0].item()));
    const Function leading = [](X a) {
      const Eigensystem system = eigh(a);
      return sum(square(system.values)) * transpose(system.vectors)[2];
    };
    CHECK_NOTHROW(check_gradients(leading, {with_spectrum({0, 0, 2})}));
  }
}

}  // namespace spool::test
