#include "autodiff/agreement.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

// Two states, a sequence, a capture and a stacked result.
Vars cell(const Var& w, const Var& h, const Var& total, const Var& x) {
  const Var next = tanh(h * w + x);
  return {next, total + sum(next * h), next * total};
}

Function scanned(const ScanOptions& options) {
  return [options](const Var& w, const Var& h, const Var& xs) {
    const auto step = [&](const Var& state, const Var& total, const Var& x) { return cell(w, state, total, x); };
    const Scanned result = scan(step, {h, number(1)}, {xs}, options);
    return Vars{result.state[0], result.state[1], result.stacked[0]};
  };
}

Function unrolled(bool reverse) {
  return [reverse](const Var& w, const Var& h, const Var& xs) {
    const std::int64_t length = xs.size(0);
    Vars state = {h, number(1)};
    Vars stacked(length);
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t at = reverse ? length - 1 - i : i;
      state = cell(w, state[0], state[1], xs[at]);
      stacked[at] = state[2];
    }
    return Vars{state[0], state[1], length == 0 ? xs : stack(stacked)};
  };
}

Vars arguments_for(std::int64_t length) { return {noise(1, {2}), noise(2, {2}), noise(3, {length, 2})}; }

}  // namespace

TEST_CASE("scan agrees with a plain loop") {
  for (const std::int64_t length : {0, 1, 4, 7}) {
    for (const bool reverse : {false, true}) {
      for (const bool checkpointed : {false, true}) {
        INFO("length ", length, ", reverse ", reverse, ", checkpoint ", checkpointed);
        check_agreement(scanned({.reverse = reverse, .checkpoint = checkpointed}), unrolled(reverse),
                        arguments_for(length));
      }
    }
  }
}

TEST_CASE("a scan over a named length, and its gradient, run at any length") {
  const std::vector<Port> ports = {{"w", float64, {2}}, {"h", float64, {2}}, {"xs", float64, {"steps", 2}}};
  const Graph graph = from_json(to_json(trace(pulled(scanned({})), ports)));
  for (const std::int64_t length : {0, 1, 5})
    CHECK(all_near(graph(arguments_for(length)), pulled(unrolled(false))(arguments_for(length))));
  CHECK_REFUSES(trace(pulled(scanned({.checkpoint = true})), ports), "checkpoint", "length");
}

TEST_CASE("scans nest, count with integers and pass states along") {
  const auto nested = [](const Var& a, const Var& b) {
    const auto outer = [&](const Var& x, const Var& y, const Var& count) {
      const auto inner = [&](const Var& z) { return sin(z * a) + cast(count, float64); };
      return Vars{y, scan(inner, {x}, {}, {.length = 2}).state[0], count + 1};
    };
    const Vars state = scan(outer, {number(1), b, scalar<std::int64_t>(0)}, {}, {.length = 3}).state;
    return Vars{state[0], state[1]};
  };
  const auto plain = [](const Var& a, const Var& b) {
    Vars state = {number(1), b};
    for (int count = 0; count < 3; ++count) state = {state[1], sin((sin(state[0] * a) + count) * a) + count};
    return state;
  };
  check_agreement(nested, plain, {number(0.7), number(0.3)});
}

TEST_CASE("gradients reach parameters inside a saved scan, whose size does not grow with its length") {
  const Var w = parameter(number(1.001), "w");
  const auto power = [&](std::int64_t length) {
    const auto f = [&](const Var& x) {
      return scan([&](const Var& y) { return y * w; }, {x}, {}, {.length = length}).state;
    };
    return from_json(to_json(with_gradients(trace(f, {{"x", float64, {}}}))));
  };
  CHECK(power(10).node_count() == power(1000).node_count());
  CHECK(near(power(1000)({number(1)})[1], 1000 * std::pow(1.001, 999), 1e-10));
}

TEST_CASE("a tape follows parameters into loops and branches, except under NoGrad") {
  const Var w = parameter(number(2));
  const auto step = [&](const Var& y) {
    return cond(
        y < 3, [&] { return y * w; }, [&] { return y + w; });
  };
  const auto run = [&] { return scan(step, {number(1)}, {}, {.length = 3}).state[0]; };
  const auto partly_frozen = [&](const Var& y) {
    Var frozen;
    {
      const NoGrad paused;
      frozen = y * w;
    }
    return frozen * w;
  };
  Tape tape;
  const Var y = run();
  CHECK(near(tape.gradient(y, w), 5));
  CHECK(near(tape.gradient(scan(partly_frozen, {number(1)}, {}, {.length = 2}).state[0], w), 8));
  Var constant;
  {
    const NoGrad paused;
    constant = run();
  }
  CHECK(near(tape.gradient(constant * w, w), 6));
  w.assign(number(1));
  CHECK_REFUSES(tape.gradient(y, w), "Scan", "writ");
}

TEST_CASE("cond agrees with where") {
  const auto branching = [](const Var& x, const Var& w) {
    return cond(
        sum(x) > 0,
        [&](const Var& v) {
          return Vars{sin(v) * w, w};
        },
        [&](const Var& v) {
          return Vars{v * x, number(2)};
        },
        {x});
  };
  const auto selecting = [](const Var& x, const Var& w) {
    return Vars{where(sum(x) > 0, sin(x) * w, x * x), where(sum(x) > 0, w, 2)};
  };
  // Near zero, the examples of a batch take different branches.
  for (const double level : {-1.0, -1e-9, 1e-9, 1.0}) {
    INFO("level ", level);
    check_agreement(branching, selecting, {numbers({level + 0.5, -0.5}), number(3)});
  }
}

TEST_CASE("the branch that is not taken neither runs nor poisons a gradient") {
  const auto safe_root = [](const Var& x) {
    return cond(
        x > 0, [&] { return sqrt(x); }, [&] { return -x; });
  };
  CHECK(near(vmap(grad(safe_root))(numbers({-1, 0, 4})), numbers({-1, -1, 0.25})));
  CHECK(
      near(grad([&](const Var& x) { return sum(vmap(safe_root)(x)); })(numbers({-1, 0, 4})), numbers({-1, -1, 0.25})));
  const Var zero = scalar<std::int64_t>(0);
  const auto divide = [](const Var& n) {
    return cond(
        n == 0, [&] { return n; }, [&] { return 12 / n; });
  };
  CHECK(through_json(divide, {zero})(zero).item() == 0);
}

TEST_CASE("checkpoint changes no derivative") {
  const auto layer = [](const Var& w, const Var& x) { return Vars{tanh(matmul(w, x)), sum(x * x)}; };
  const auto wrapped = [&](const Var& w, const Var& x) {
    return checkpoint([&](const Var& v) { return checkpoint(layer)({w, sin(v)}); })({x});
  };
  check_agreement(wrapped, [&](const Var& w, const Var& x) { return layer(w, sin(x)); },
                  {noise(1, {2, 3}), noise(2, {3})});
}

TEST_CASE("bad loops and branches are refused") {
  const Var x = numbers({1, 2}), w = parameter(number(1));
  const auto same = [](const Var& v) { return v; };
  const auto add = [](const Var& a, const Var& b) { return a + b; };
  CHECK_REFUSES(scan(same, {x}, {}), "length");
  CHECK_REFUSES(scan(add, {}, {x, numbers({1, 2, 3})}), "2", "3");
  CHECK_REFUSES(scan(same, {}, {x}, {.length = 5}), "2", "5");
  CHECK_REFUSES(scan(add, {x}, {number(1)}), "sequence");
  CHECK_REFUSES(scan([](const Var& v) { return sum(v); }, {x}, {}, {.length = 2}), "state", "[2]");
  CHECK_REFUSES(scan([](const Var& v) { return v * v.item(); }, {w}, {}, {.length = 2}), "cannot read");
  const auto read_and_write = [&](const Var& v) {
    w.assign(v);
    return v * w;
  };
  CHECK_REFUSES(scan(read_and_write, {}, {x}), "assign");
  CHECK_REFUSES(cond(x > 0, same, same, {x}), "condition", "[2]");
  CHECK_REFUSES(cond(w, same, same, {x}), "condition", "float64");
  CHECK_REFUSES(cond(true, same, [](const Var& v) { return sum(v); }, {x}), "[2]", "[]");
}

TEST_CASE("under vmap, the branch that an example does not take has no effect on it") {
  const Var w = noise(1, {2, 2});
  const std::vector<Function> guarded = {
      [](const Var& w, const Var& x) {
        return cond(
            sum(x * x) > 0, [&] { return sum(matmul(x / norm(x), w)); }, [&] { return number(0); })[0];
      },
      [](const Var& w, const Var& x) {
        const Var row = cast(x[0], int64) - 3;
        return cond(
            row >= 0, [&] { return sum(sin(w[row])); }, [&] { return sum(w * x); })[0];
      },
      [](const Var& w, const Var& x) {
        const auto solved = [&] { return sum(solve(w * x[0], x)); };
        return cond(
            x[0] > 0, [&] { return cond(x[1] > 0, solved, [&] { return sum(w); }); }, [&] { return sum(w * w); })[0];
      }};
  for (const Function& one : guarded) {
    const Function mapped = [&](const Var& w, const Var& xs) { return sum(vmap(one, {unmapped, 0})(w, xs)); };
    const Function looped = [&](const Var& w, const Var& xs) { return one(w, xs[0]) + one(w, xs[1]); };
    const Graph at_any_size = trace(grad(mapped, {0, 1}), {{"w", float64, {2, 2}}, {"xs", float64, {"batch", 2}}});
    for (const Var xs : {matrix<double>({{0, 0}, {3, 4}}), matrix<double>({{0, 0}, {0, 0}})}) {
      const Vars expected = grad(looped, {0, 1})({w, xs});
      CHECK(all_near(grad(mapped, {0, 1})({w, xs}), expected));
      CHECK(all_near(compile(grad(mapped, {0, 1}))({w, xs}), expected));
      CHECK(all_near(at_any_size({w, xs}), expected));
      CHECK(near(hessian(mapped)(w, xs), hessian(looped)(w, xs), 1e-9));
      CHECK(near(vmap(grad(mapped), {unmapped, 0})(w, stack({xs, xs * 0}))[0], expected[0]));
    }
    CHECK(near(at_any_size({w, zeros({0, 2}, float64)})[0], zeros({2, 2}, float64)));
    CHECK(near(grad(mapped)(w, zeros({0, 2}, float64)), zeros({2, 2}, float64)));
  }
}

TEST_CASE("a pattern follows both branches, example by example") {
  const auto one = [](const Var& x) {
    return cond(
        x[0] > 0, [&] { return sin(x[1]); }, [&] { return x[2] * 2; })[0];
  };
  const Function f = vmap(one);
  const Var x = noise(2, {6, 3});
  const SparseJacobian slopes(f, x);
  CHECK(slopes(x).row_starts.back() == 12);
  CHECK(near(sum(slopes(x).values), sum(jacobian(f)(x))));
}
