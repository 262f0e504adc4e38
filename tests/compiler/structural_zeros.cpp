// What vanishes from a Jacobian or a Hessian when its elements are computed one by one, and what must not.
#include "agreement.hpp"

namespace spool::test {
namespace {

std::string listing_of(const Function& f, const Var& x) { return compile(trace_on(f, {x})).describe(Plan::Detail::ir); }

// Each result depends on two neighbours.
Var chain(const Var& x) {
  Vars links;
  for (std::int64_t i = 1; i < x.shape()[0]; ++i) links.push_back(x[i - 1] * sin(x[i]) * x[i]);
  return stack(links);
}

}  // namespace

TEST_SUITE("structural zeros") {
  TEST_CASE("a banded Jacobian takes work in proportion to its nonzeros, in either mode") {
    for (const Mode mode : {Mode::forward, Mode::reverse}) {
      const Var x = noise(1, {20});
      check_plan(jacobian(chain, {0}, mode), {x});
      const std::string listing = listing_of(jacobian(chain, {0}, mode), x);
      CHECK(listing.starts_with("steps: 1,"));
      CHECK(occurrences(listing, "multiply") + occurrences(listing, " add ") <= 8 * 19);
    }
  }

  TEST_CASE("seeds stay scalars through kinks at the inputs") {
    const auto clamped = [](const Var& x) {
      Vars parts;
      for (int i = 0; i < 20; ++i)
        parts.push_back(where(x[i] > 0.5, 0.5, x[i]) + relu(x[i]) + max(x[i], -1) * abs(x[i]));
      return chain(stack(parts));
    };
    for (const Mode mode : {Mode::forward, Mode::reverse}) {
      check_plan(jacobian(clamped, {0}, mode), {noise(1, {20})});
      CHECK(listing_of(jacobian(clamped, {0}, mode), noise(1, {20})).starts_with("steps: 1,"));
    }
  }

  TEST_CASE("a product with a constant zero is NaN in a function's value, and no work in its derivative") {
    const auto f = [](const Var& x) {
      return stack({(0 * x[0] + 0 * x[1]) * exp(x[2]) + x[1], -0.0 * x[1] + 0.0 * x[2]});
    };
    const std::vector<double> at_infinity = compile(f)(tensor<double>({INFINITY, 1, -1})).to_vector();
    CHECK(std::isnan(at_infinity[0]));
    CHECK((at_infinity[1] == 0 && std::signbit(at_infinity[1])));
    CHECK(occurrences(listing_of(jacobian(f), noise(1, {3})), "exp") == 0);
    check_plan(jacobian(f), {noise(1, {3})});

    // The slope for x[2] is x[0], and a value that only such slopes use loses its zero terms too.
    const auto g = [](const Var& x) { return stack({(x[0] + 0 * exp(x[1])) * x[2], x[1]}); };
    CHECK(occurrences(listing_of(jacobian(g), noise(1, {3})), "exp") == 0);
    // Here the product is a test for infinity, which decides the derivative.
    const auto tested = [](const Var& x) { return stack({where(x[0] * 0 == 0, x[1], 2 * x[1]) * x[2], x[1]}); };
    CHECK(compile(jacobian(tested))(tensor<double>({INFINITY, 1, 5})).to_vector()[1] == 10);
  }

  TEST_CASE("a derivative that the user multiplies by zero still shows that it is not finite") {
    const auto roots = [](const Var& x) { return stack({sqrt(x[0]) * x[1], x[1]}); };
    const auto checks = [&](const Var& x) {
      const Var gradient = grad([&](const Var& v) { return sum(roots(v)); })(x);
      return Vars{sum(gradient * 0), matmul(zeros({2}, float64), gradient), sum(jacobian(roots)(x) * 0)};
    };
    for (const Var& check : compile(checks)(Vars{tensor<double>({0, 1})})) CHECK(std::isnan(check.item()));
  }

  TEST_CASE("a Hessian is exactly symmetric, and only one triangle of it is computed") {
    const auto f = [](const Var& x) { return exp(sum(chain(x)) * 0.1); };
    const Var x = noise(1, {8});
    for (const Var& h : {hessian(f)(x), compile(hessian(f))(x)}) {
      CHECK(h.to_vector() == transpose(h).to_vector());
      check_close({h}, {jacobian(grad(f))(x)});
    }
    CHECK(occurrences(listing_of(hessian(f), x), "multiply") * 5 <
          occurrences(listing_of(jacobian(grad(f), {0}, Mode::forward), x), "multiply") * 4);
  }
}

}  // namespace spool::test
