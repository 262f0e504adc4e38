// Comparing the derivatives of two functions along a line, in every nesting of the two modes.
#pragma once

#include "setting.hpp"

namespace spool::test {

inline Var noise(unsigned seed, const Shape& shape) {
  std::mt19937 random(seed);
  return uniform(random, shape, -1, 1).var(float64);
}

inline Var flip(X a) { return swap_axes(a, -1, -2); }

inline Var diagonal_matrix(const Line& values) { return tensor(values) * eye(std::ssize(values), float64); }

/// One number that depends on every element, with no two weights alike.
inline Var weighted(X x) { return sum(x * cast(noise(99, x.shape()), x.dtype())); }

/// t ↦ f(start + t · direction).
inline Function on_line(const Function& f, X start, X direction) {
  return [=](X t) { return f(start + t * direction); };
}

/// Bit k of `forward` chooses the mode of the k-th derivative, from the inside.
inline Function nested_slopes(Function f, int order, unsigned forward) {
  for (int k = 0; k < order; ++k) {
    f = (forward >> k & 1) != 0 ? Function([f](X t) { return jvp(f, {t}, {ones_like(t)}).tangents[0]; }) : grad(f);
  }
  return f;
}

inline std::string mismatch(X actual, X expected, double tolerance) {
  return disparity(actual, array_of(expected), tolerance);
}

/// Checks the derivatives at 0 up to `order`. The first two are taken in every nesting, and also compiled. Later ones
/// alternate between the modes.
inline void check_same_derivatives(const Function& f, const Function& reference, int order, double tolerance = 1e-9) {
  const Var zero = scalar(0.0);
  for (int k = 0; k <= order; ++k) {
    const Var expected = nested_slopes(reference, k, 0)(zero);
    REQUIRE(std::isfinite(expected.item()));
    for (unsigned forward = 0; forward < 1U << k; ++forward) {
      if (k > 2 && forward != 2 && forward != 5) continue;
      INFO("order ", k, ", forward ", forward);
      const Function slope = nested_slopes(f, k, forward);
      CHECK(mismatch(slope(zero), expected, tolerance) == "");
      if (k > 0 && forward == (k == 2 ? 2 : 0) && k <= 2)
        CHECK(mismatch(compile(slope)(zero), expected, tolerance) == "");
    }
  }
}

/// Checks that `f` gives the same results from a file, with named sizes, and under vmap.
inline void check_as_graph(const Function& f, const Vars& arguments, bool named_sizes = true) {
  std::vector<Port> ports;
  Vars batch;
  for (const Var& x : arguments) {
    ports.push_back({fmt::format("x{}", ports.size()), x.dtype()});
    for (const std::int64_t size : x.shape())
      ports.back().shape.push_back(named_sizes ? Size(fmt::format("n{}", size)) : Size(size));
    batch.push_back(stack({x * 1.5, x}));
  }
  const Vars expected = f(arguments);
  const Graph loaded = from_json(to_json(trace(f, ports)));
  CHECK(disparity(loaded(arguments), expected, 1e-9) == "");
  CHECK(disparity(compile([&](const Vars& xs) { return loaded(xs); })(arguments), expected, 1e-9) == "");
  Vars mapped = vmap(f)(batch);
  for (Var& result : mapped) result = result[1];
  CHECK(disparity(mapped, expected, 1e-9) == "");
}

}  // namespace spool::test
