// One function checked against another that computes the same in a plainer way, under every transform.
#pragma once

#include <spool/control.hpp>
#include <spool/extend.hpp>
#include <spool/finite_check.hpp>
#include <spool/implicit.hpp>
#include <spool/io.hpp>
#include <spool/ode.hpp>
#include <spool/plan.hpp>
#include <spool/sparse.hpp>
#include <spool/tape.hpp>

#include "engine/expect.hpp"

namespace spool::testing {

/// `f` traced at the types of `arguments`, written as JSON and read back.
inline Graph through_json(const Function& f, const Vars& arguments) {
  std::vector<Port> ports;
  for (const Var& argument : arguments) {
    ports.push_back(
        {fmt::format("in{}", ports.size()), argument.dtype(), {argument.shape().begin(), argument.shape().end()}});
  }
  return from_json(to_json(trace(f, ports)));
}

inline Vars nudged(const Vars& values, std::int64_t seed) {
  Vars results;
  for (const Var& value : values) results.push_back(value + 0.1 * noise(seed++, value.shape()));
  return results;
}

/// The gradients of a nonlinear mix of all the results, for all the arguments.
inline Function pulled(const Function& f) {
  return [f](const Vars& arguments) {
    const Pullback pullback = vjp(f, arguments);
    Vars cotangents;
    for (const Var& value : pullback.values) cotangents.push_back(cos(value + cotangents.size()));
    return pullback.pull(cotangents);
  };
}

inline Function pushed(const Function& f) {
  return [f](const Vars& arguments) { return jvp(f, arguments, nudged(arguments, 50)).tangents; };
}

/// `f` on a batch of two: of one argument, or of all of them if `only` is negative.
inline Function batched(const Function& f, int only = -1) {
  return [f, only](Vars arguments) {
    const Vars others = nudged(arguments, 70);
    std::vector<std::optional<int>> axes(arguments.size(), unmapped);
    for (int i = 0; i < std::ssize(arguments); ++i) {
      if (only >= 0 && i != only) continue;
      arguments[i] = stack({arguments[i], others[i]});
      axes[i] = 0;
    }
    return vmap(f, axes)(arguments);
  };
}

/// `f` differentiable in one argument alone.
inline Function with_others_fixed(const Function& f, const Vars& arguments, int free) {
  return [f, arguments, free](const Var& x) {
    Vars all = arguments;
    all[free] = x;
    return f(all);
  };
}

/// The arguments and results are float64.
inline void check_agreement(const Function& f, const Function& reference, const Vars& arguments,
                            double tolerance = 1e-11) {
  const auto compare = [&](const std::string& name, const Vars& point,
                           const std::function<Function(const Function&)>& transform) {
    INFO(name);
    Verdict verdict;
    CHECK_NOTHROW(verdict = all_near(transform(f)(point), transform(reference)(point), tolerance));
    CHECK(verdict);
    CHECK(all_near(compile(transform(f))(point), transform(reference)(point), tolerance));
  };
  const auto saved = [&](const Function& g) { return Function(through_json(g, arguments)); };
  compare("values", arguments, [](const Function& g) { return g; });
  compare("reverse", arguments, pulled);
  compare("forward", arguments, pushed);
  compare("reverse over reverse", arguments, [](const Function& g) { return pulled(pulled(g)); });
  compare("forward over reverse", arguments, [](const Function& g) { return pushed(pulled(g)); });
  compare("reverse over forward", arguments, [](const Function& g) { return pulled(pushed(g)); });
  compare("forward over forward", arguments, [](const Function& g) { return pushed(pushed(g)); });
  compare("vmap over reverse", arguments, [](const Function& g) { return batched(pulled(g)); });
  compare("reverse over vmap", arguments, [](const Function& g) { return pulled(batched(g)); });
  compare("vmap over forward", arguments, [](const Function& g) { return batched(pushed(g)); });
  compare("vmap over vmap", arguments, [](const Function& g) { return batched(batched(g), 0); });
  compare("saved gradient", arguments, [&](const Function& g) { return saved(pulled(g)); });
  compare("second order of the saved graph", arguments, [&](const Function& g) { return pushed(pulled(saved(g))); });
  for (int i = 0; i < std::ssize(arguments); ++i) {
    INFO("only argument ", i);
    compare("vmap", arguments, [&](const Function& g) { return batched(g, i); });
    compare("reverse", {arguments[i]}, [&](const Function& g) { return pulled(with_others_fixed(g, arguments, i)); });
    compare("forward", {arguments[i]}, [&](const Function& g) { return pushed(with_others_fixed(g, arguments, i)); });
  }
}

}  // namespace spool::testing
