// Operators that hold subgraphs. Each body also captures a value, which becomes a further input.
#include <cmath>
#include <spool/modes.hpp>
#include <spool/ode.hpp>

#include "table.hpp"

namespace spool::test {
namespace {

Function loop(const ScanOptions& options) {
  return [options](X start, X sequence, X weight) {
    const auto step = [&](X state, X element) { return Vars{tanh(state * weight + element), state * element}; };
    const Scanned scanned = scan(step, {start}, {sequence}, options);
    return Vars{scanned.state[0], scanned.stacked[0]};
  };
}

Reference looped(bool reverse) {
  return [reverse](In x) -> Arrays {
    Array state = x[0], stacked = x[1];
    for_each_index(stacked.shape, [&](const Shape& visit) {
      const Shape i = reverse ? with(visit, 0, stacked.shape[0] - 1 - visit[0]) : visit;
      stacked(i) = state(i) * x[1](i);
      state(i) = std::tanh(state(i) * x[2](i) + x[1](i));
    });
    return {state, stacked};
  };
}

// Each step halves what is left of a budget of 1.
Var repeated(X x, X weight) {
  const auto goes_on = [](X left, X) { return left > 0.2; };
  const auto step = [&](X left, X v) { return Vars{left / 2, sin(v) * weight}; };
  return while_loop(goes_on, step, {ones({}, x.dtype()), x}, {.max_steps = 4})[1];
}

Array three_steps(In x) {
  return elementwise(x, [](const Line& v) { return std::sin(std::sin(std::sin(v[0]) * v[1]) * v[1]) * v[1]; });
}

// The solution is a polynomial in t, which the solver follows exactly.
Var integrated(X x, X weight) {
  const auto slope = [&](X t, X) { return 2 * t * sin(x) * weight - x; };
  return odeint(slope, x, cast(tensor<double>({0, 1}), x.dtype()), {.max_step_size = 1})[1];
}

// There are enough columns for them to be solved side by side.
Var integrated_columns(X x, X weight) {
  const Var columns = vmap(integrated, {1, 0})(tile(x, {1, 3}), tile(weight, {3}));
  return transpose(slice(columns, 0, 0, 3));
}

Var integrated_gradient(X x, X weight) {
  const auto end = [&](X rate) {
    const auto slope = [&](X, X) { return rate * sin(x); };
    return odeint(slope, x, cast(tensor<double>({0, 1}), x.dtype()))[1];
  };
  return vjp(end, {x}).pull(weight + 0 * x);
}

Vars branch(X condition, X x, X weight) {
  return cond(
      condition, [&](X v) { return sin(v) * weight; }, [](X v) { return square(v); }, {x});
}

Array branched(In x) {
  return elementwise(x, [](const Line& v) { return v[0] != 0 ? std::sin(v[1]) * v[2] : v[1] * v[1]; });
}

Var recomputed(X x, X weight) {
  return checkpoint([&](X v) { return sin(v) * weight; })(x);
}

Var in_training_mode(X x, X weight) {
  return if_training([&](X v) { return sin(v) * weight; }, [](X v) { return v; }, {x})[0];
}

Var with_own_rule(X x, X weight) {
  const auto rule = [](const Vars& in, const Vars&, const Vars& g) {
    return Vars{g[0] * cos(in[0]) * in[1], g[0] * sin(in[0])};
  };
  return custom_vjp([](X v, X w) { return sin(v) * w; }, rule)(x, weight);
}

Array weighted_sine(In x) {
  return elementwise(x, [](const Line& v) { return std::sin(v[0]) * v[1]; });
}

}  // namespace

Rows control_rows() {
  const Input x = data({kN, 3}), vector = data({3});
  Rows rows = {
      {"Scan", loop({}), {vector, x, vector}, looped(false), {{1}}},
      {"Scan", loop({.reverse = true}), {data({kN}), data({4, kN}), data({})}, looped(true)},
      {"If", branch, {mask({}), x, vector}, branched, {{2}}},
      {"If",
       [](X condition, X v, X weight) { return branch(!condition, v, weight); },
       {mask({}), x, x},
       [](In v) {
         return branched({{{}, {1 - v[0]({})}}, v[1], v[2]});
       }},
      {"While", repeated, {x, vector}, three_steps},
      {"Check",
       [](X v, X weight) { return checked(sin(v) * weight, !(v > v), "unreachable"); },
       {x, vector},
       weighted_sine},
      {"Odeint", integrated, {x, vector}, weighted_sine},
      {"OdeintGradient", integrated_gradient, {x, vector}, weighted_sine},
      {"OdeintBatch", integrated_columns, {x, vector}, weighted_sine},
      {"Checkpoint", recomputed, {x, vector}, weighted_sine},
      {"IfTraining", in_training_mode, {x, vector}, weighted_sine},
      {"CustomGradient", with_own_rule, {x, x}, weighted_sine},
  };
  for (Row& row : rows) row.floats_only = true;
  return rows;
}

}  // namespace spool::test
