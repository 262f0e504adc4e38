// Higher derivatives of smooth functions at points where a step on the way is singular: a singular matrix, a norm at
// zero, and repeated eigenvalues.
#include <cmath>
#include <spool/dual.hpp>

#include "setting.hpp"

namespace spool::test {
namespace {

Function forward_slope(const Function& f) {
  return [f](X t) { return jvp(f, {t}, {ones_like(t)}).tangents[0]; };
}

Function reverse_slope(const Function& f) { return derivative(f); }

// Of a function of one number at 0, in each order of the two modes.
void check_second_derivative(const Setting& s, const Function& f, double expected) {
  for (const auto inner : {reverse_slope, forward_slope}) {
    for (const auto outer : {reverse_slope, forward_slope}) {
      INFO("inner forward: ", inner == forward_slope, ", outer forward: ", outer == forward_slope);
      CHECK(disparity(s.value(outer(inner(f)), Array{{}, {0}}), {{}, {expected}}, 10 * tolerance_of(s.dtype)) == "");
    }
  }
}

Function along(const Function& f, const Array& start, const Array& direction) {
  return [=](X t) { return f(start.var(t.dtype()) + t * direction.var(t.dtype())); };
}

// The coefficients of det(A + t·E) in t, from the sum over permutations.
Line determinant_polynomial(const Array& a, const Array& e) {
  const std::int64_t n = a.shape[0];
  Line coefficients(n + 1);
  Shape order = detail::axis_range(0, n);
  do {
    Line term(n + 1);
    term[0] = 1;
    for (std::int64_t i = 0; i < n; ++i) {
      const double sign =
          std::count_if(order.begin(), order.begin() + i, [&](auto j) { return j > order[i]; }) % 2 ? -1 : 1;
      for (std::int64_t k = n; k >= 0; --k)
        term[k] = sign * (term[k] * a({i, order[i]}) + (k > 0 ? term[k - 1] * e({i, order[i]}) : 0));
    }
    for (std::int64_t k = 0; k <= n; ++k) coefficients[k] += term[k];
  } while (std::next_permutation(order.begin(), order.end()));
  return coefficients;
}

// H·diag(values)·H for a reflection H. Its eigenvalues repeat only to within rounding.
Array reflected(const Line& values) {
  const auto h = [](std::int64_t i, std::int64_t j) {
    return (i == j ? 1 : 0) - static_cast<double>((i + 1) * (j + 1)) / 7;
  };
  return generate({3, 3}, [&](const Shape& i) {
    return h(i[0], 0) * values[0] * h(0, i[1]) + h(i[0], 1) * values[1] * h(1, i[1]) +
           h(i[0], 2) * values[2] * h(2, i[1]);
  });
}

}  // namespace

TEST_SUITE("singular points") {
  TEST_CASE("Det has derivatives of every order at every rank, in both modes") {
    std::mt19937 random(3);
    const Array e = uniform(random, {4, 4}), left = uniform(random, {4, 4}), right = uniform(random, {4, 4});
    for (std::int64_t rank = 0; rank <= 4; ++rank) {
      const Array a = generate({4, 4}, [&](const Shape& i) {
        double element = 0;
        for (std::int64_t k = 0; k < rank; ++k) element += left({i[0], k}) * right({k, i[1]});
        return element;
      });
      const Line coefficients = determinant_polynomial(a, e);
      for (const auto slope : {reverse_slope, forward_slope}) {
        Function f = along(det, a, e);
        for (int order = 1; order <= 5; ++order) {
          INFO("rank ", rank, ", order ", order);
          f = slope(f);
          CHECK(disparity(f(scalar(0.0)), {{}, {order > 4 ? 0 : std::tgamma(order + 1) * coefficients[order]}},
                          1e-11) == "");
        }
      }
    }
  }

  TEST_CASE("the Hessian of Det holds for a batch of singular matrices") {
    const Array batch{{2, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 0, 0, 0, 0, 0, 0, 0, 2}};
    for_each_setting([&](const Setting& s) {
      const Function corner = [](X a) { return grad([](X m) { return sum(det(m)); })(a)[{0, 0}]; };
      const Array expected{batch.shape, {0, 0, 0, 0, 9, -8, 0, -6, 5, 0, 0, 0, 0, 2, 0, 0, 0, 0}};
      CHECK(disparity(s.value(vmap(grad(corner)), batch), expected) == "");
      CHECK(disparity(s.value(
                          [](X a) {
                            return swap_axes(vmap(hessian(det))(a), 0, 2)[{0, 0}];
                          },
                          batch),
                      expected) == "");
    });
  }

  TEST_CASE("Det and its gradient leave the range only if they must") {
    const auto diagonal = [](const Line& values) { return tensor(values) * eye(std::ssize(values), float64); };
    CHECK(differs(det(diagonal({1e200, 1e200, 1e-200, -1e-200})), {-1}) == "");
    CHECK(differs(grad(det)(diagonal({1e-200, 2e-200})) * 1e200, {2, 0, 0, 1}) == "");
    CHECK(differs(grad(det)(diagonal({1e200, 2e200})) * 1e-200, {2, 0, 0, 1}) == "");
  }

  TEST_CASE("a smooth function of a norm has its second derivative at zero") {
    // Each with its second derivative in the length.
    const std::pair<Function, double> tails[] = {
        {[](X n) { return square(n); }, 2}, {[](X n) { return 1.5 * n * n; }, 3},
        {[](X n) { return pow(n, 2); }, 2}, {[](X n) { return cos(n); }, -1},
        {[](X n) { return cube(n); }, 0},   {[](X n) { return where(n > 0, sin(n) / n, 1); }, 0}};
    const Function lengths[] = {[](X x) { return norm(x); }, [](X x) { return hypot(x[0], x[1]); },
                                [](X x) { return norm(norm(unsqueeze(x, {1}), 1)); }};
    for_each_setting([&](const Setting& s) {
      for (const auto& tail : tails) {
        for (const Function& length : lengths) {
          INFO("tail ", &tail - tails, ", length ", &length - lengths);
          const Function f = [&](X x) { return tail.first(length(x)); };
          const Array origin = vector_of({0, 0});
          CHECK(differs(s.value(hessian(f), origin), {tail.second, 0, 0, tail.second}) == "");
          if (!s.compiled) check_second_derivative(s, along(f, origin, vector_of({0.6, -0.8})), tail.second);
        }
      }
    });
  }

  TEST_CASE("a norm at zero keeps its gradient of 0, and its curvature in batches, scans and gradient graphs") {
    const Function rows = [](X x) { return sum(square(norm(x, 1))); };
    const Function scanned = [](X x) {
      return scan([](X total, X row) { return total + square(norm(row)); }, {zeros({}, x.dtype())}, {x}).state[0];
    };
    const Array x{{2, 2}, {0, 0, 3, 4}};
    for_each_setting([&](const Setting& s) {
      const Line twice_identity = {2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2};
      for (const Function& f : {rows, scanned}) {
        CHECK(differs(s.value(hessian(f), x), twice_identity) == "");
        const Graph gradient = trace(grad(f), {{"x", s.dtype, {2, 2}}});
        CHECK(differs(s.gradient([&](X v) { return gradient(v); }, x), {2, 2, 2, 2}) == "");
      }
      const Csr sparse = sparse_hessian(rows, x.var(s.dtype))(x.var(s.dtype));
      CHECK(differs(sparse.values, {2, 0, 0, 2, 2, 0, 0, 2}) == "");
      CHECK(differs(s.tangent([](X v) { return norm(v, 1); }, x), {0, 1.4}) == "");
      CHECK(differs(s.value(hessian([](X v) { return norm(v); }), vector_of({0, 0})), {0, 0, 0, 0}) == "");
    });
  }

  TEST_CASE("a smooth function of a magnitude or of a standard deviation has its second derivative at zero") {
    const Function huber = [](X x) { return sum(where(abs(x) < 1, 0.5 * abs(x) * abs(x), abs(x) - 0.5)); };
    const Function spread = [](X x) { return square(standard_deviation(x, {}, false, 1)); };
    const Function on_reals = [](X x) { return pack(square(abs(unpack(x)[0] - unpack(x)[1]))); };
    for_each_setting([&](const Setting& s) {
      CHECK(differs(s.value(hessian(huber), vector_of({0, -2})), {1, 0, 0, 0}) == "");
      CHECK(differs(s.value(hessian(spread), vector_of({3, 3})), {1, -1, -1, 1}) == "");
      CHECK(differs(s.value(hessian([](X x) { return sum(abs(x)); }), vector_of({0, 1})), {0, 0, 0, 0}) == "");
      check_second_derivative(
          s, [](X t) { return square(abs(t)) + abs(t) * abs(-2 * t); }, 6);
      if (s.dtype == float64) check_second_derivative(s, along(on_reals, vector_of({3, 3}), vector_of({1, 3})), 8);
    });
    using Row = Dual<double, 2>;
    const auto variable = [](std::size_t i) { return Dual<Row, 2>::variable(Row::variable(3, i), i); };
    const auto squared = square(abs(variable(1) - variable(0)));
    for (std::size_t i = 0; i < 4; ++i) CHECK(squared.tangent(i / 2).tangent(i % 2) == (i % 3 == 0 ? 2 : -2));
  }

  TEST_CASE("nested Duals find the curvature of a squared hypot at the origin") {
    using Second = Dual<Dual<>>;
    const Second t(Dual<>::variable(0), {Dual<>(1)});
    CHECK(square(hypot(3 * t, 4 * t)).tangent().tangent() == doctest::Approx(50));
    Tape tape;
    const Real x = tape.watch(Real(0));
    const auto moving = Dual<Real>::variable(x);
    CHECK(tape.gradient(cos(hypot(moving, 2 * moving)).tangent(), x).value() == doctest::Approx(-5));
    CHECK(isnan(hypot(Dual<Real, 2>::variable(x), 0).tangent()));
    CHECK(hypot(Dual<>::variable(0), 0).tangent() == 0);
  }

  TEST_CASE("a simple eigenvalue and its vector have every derivative beside repeated ones") {
    const Array e{{3, 3}, {1, 0.5, 1, 0.5, -1, 2, 1, 2, 0.25}};
    const Function largest = [](X a) { return eigh(a).values[2]; };
    const Function component = [](X a) { return eigh(a).vectors[{0, 2}]; };
    for (const Array& a : {Array{{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 3}}, reflected({1, 1, 3}), reflected({0, 0, 2})}) {
      for (const Function& quantity : {largest, component}) {
        for (const auto slope : {reverse_slope, forward_slope}) {
          // The differences are taken where no eigenvalues are equal.
          Function lower = derivative(along(quantity, a, e));
          for (int order = 2; order <= (slope == reverse_slope ? 4 : 3); ++order) {
            INFO("order ", order, ", forward: ", slope == forward_slope);
            const auto difference = [&](double h) { return (lower(scalar(h)) - lower(scalar(-h))).item() / (2 * h); };
            const double expected = (4 * difference(0.005) - difference(0.01)) / 3;
            lower = slope(lower);
            CHECK(disparity(lower(scalar(0.0)), {{}, {expected}}, 1e-5) == "");
          }
        }
      }
    }
    for_each_setting([&](const Setting& s) {
      check_second_derivative(s, along(largest, {{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 3}}, e), 5);
    });
  }

  TEST_CASE("a symmetric function of repeated eigenvalues has its second derivative") {
    const Array e{{3, 3}, {1, 0.5, 1, 0.5, -1, 2, 1, 2, 0.25}};
    // Each function of the eigenvalues, and the same function of the matrix.
    const std::pair<Function, Function> pairs[] = {
        {[](X w) { return sum(w); }, [](X a) { return sum(a * eye(3, a.dtype())); }},
        {[](X w) { return sum(square(w - 1)); }, [](X a) { return sum(square(a - eye(3, a.dtype()))); }},
        {[](X w) { return sum(log(w)); }, logdet},
        {[](X w) { return prod(w); }, det}};
    for (const Array& a : {Array{{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}, reflected({1, 1, 3}), reflected({1, 2, 2})}) {
      for (const auto& pair : pairs) {
        INFO("function ", &pair - pairs);
        const Function f = [&](X m) { return pair.first(eigh(m).values); };
        const Function plain = [&](X m) { return pair.second((m + transpose(m)) / 2); };
        const double expected = derivative(derivative(along(plain, a, e)))(scalar(0.0)).item();
        check_second_derivative({float64, false}, along(f, a, e), expected);
        CHECK(disparity(compile(hessian(f))(a.var(float64)), array_of(hessian(plain)(a.var(float64)))) == "");
      }
    }
  }

  TEST_CASE("one of two equal eigenvalues, or of their vectors, has no finite derivative to give") {
    const Array e{{3, 3}, {1, 0.5, 1, 0.5, -1, 2, 1, 2, 0.25}};
    const Function value = along([](X a) { return eigh(a).values[0]; }, reflected({1, 1, 3}), e);
    const Function vector = along([](X a) { return eigh(a).vectors[{1, 0}]; }, reflected({1, 1, 3}), e);
    for (const Function& f : {derivative(derivative(value)), forward_slope(derivative(value)), derivative(vector),
                              compile(derivative(vector))})
      CHECK(!std::isfinite(f(scalar(0.0)).item()));
    CHECK(differs(eigh(tensor({1e-30, 2e-30, 1.0}) * eye(3, float64)).values[1] * 1e30, {2}) == "");
  }
}

}  // namespace spool::test
