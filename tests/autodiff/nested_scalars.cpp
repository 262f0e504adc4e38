// Statements on Reals under several tapes and transforms, against the same operators on Vars and finite differences.
#include <random>
#include <spool/spool.hpp>
#include <thread>

#include "engine/expect.hpp"

namespace spool::testing {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A random function of three numbers with two results. It branches on values, and passes some through tensors.
struct Program {
  struct Step {
    std::size_t kind, a, b;
  };
  // Kinds of step, from `first` and before `end`.
  struct Kinds {
    std::size_t first, end;
  };
  static constexpr Kinds kSmoothKinds = {0, 19}, kSingularKinds = {1, 28};

  Program(unsigned seed, std::size_t length, Kinds kinds) {
    std::mt19937 random(seed);
    for (std::size_t known = 3; steps.size() < length; ++known)
      steps.push_back({kinds.first + random() % (kinds.end - kinds.first), known - 1 - random() % 3, random() % known});
  }

  static Var through_tensors(const Var& a, const Var& b) { return sum(tanh(stack({a, b}))); }
  static Real through_tensors(const Real& a, const Real& b) { return unpack(sum(tanh(pack({a, b}))))[0]; }
  static Var branch(const Var& a, const Var& b) { return where(a > 0.123, a * a, b - a); }
  static Real branch(const Real& a, const Real& b) { return a > 0.123 ? a * a : b - a; }

  template <class T>
  static T compute(std::size_t kind, const T& a, const T& b) {
    // clang-format off
    switch (kind) {
      case 0: return branch(a, b);
      case 1: return a - b;
      case 2: case 3: return a * b;
      case 4: return 0.5 - a;
      case 5: return -a * 0.75;
      case 6: return a / (2 + b * b);
      case 7: return sin(a) * cos(b);
      case 8: return sqrt(1 + square(a));
      case 9: return exp(-a * a) + b;
      case 10: return log(3 + tanh(a));
      case 11: return pow(2 + sin(a), cos(b));
      case 12: return atan2(a, 1 + b * b);
      case 13: return hypot(a, 2 + cos(b));
      case 14: return atan(a) + erf(b);
      case 15: return gelu(a) - softplus(b);
      case 16: return a + b;
      case 17: return through_tensors(a, b);
      case 18: return lgamma(2 + sigmoid(a));
      case 19: return sqrt(a);
      case 20: return a / b;
      case 21: return abs(a) * b;
      case 22: return relu(a);
      case 23: return square(hypot(a, b));
      case 24: return pow(a, 2.0);
      case 25: return log(a);
      case 26: return chain_mul(a, b);
      default: return floor(a) * b;
    }
    // clang-format on
  }

  template <class T>
  std::vector<T> run(std::vector<T> values) const {
    for (const Step& step : steps) values.push_back(compute(step.kind, values[step.a], values[step.b]));
    return {values.end() - 2, values.end()};
  }

  Function on_reals() const {
    return [this](const Var& x) { return pack(run(unpack(x))); };
  }
  Function on_vars() const {
    return [this](const Var& x) { return stack(run(Vars{x[0], x[1], x[2]})); };
  }

  std::vector<Step> steps;
};

// Each gives a function of the same argument that is one order of derivative higher.
using Transform = Function (*)(const Function&);

Var weights_like(const Var& x) { return noise(7, x.shape()) + 1; }

Function by_jvp(const Function& f) {
  return [f](const Var& x) { return jvp(f, {x}, {weights_like(x)}).tangents[0]; };
}
Function by_tape(const Function& f) {
  return [f](const Var& x) {
    Tape tape;
    const Var watched = tape.watch(x), y = f(watched);
    return tape.gradient(y, watched, weights_like(y));
  };
}
Function by_pullback(const Function& f) {
  return [f](const Var& x) {
    const Pullback pullback = vjp(f, {x});
    return pullback.pull({weights_like(pullback.values[0])})[0];
  };
}
Function by_columns(const Function& f) { return jacobian(f, {0}, Mode::forward); }
Function by_rows(const Function& f) { return jacobian(f, {0}, Mode::reverse); }

constexpr Transform kTransforms[] = {by_jvp, by_tape, by_pullback, by_columns, by_rows};

// Equal where `expected` is finite, and not finite elsewhere.
Verdict agrees(const Var& got, const Var& expected) {
  const Var finite = abs(expected) < kInfinity;
  if (finite.to_vector() != (abs(got) < kInfinity).to_vector()) return {fmt::format("got {}\nnot {}", got, expected)};
  return near(where(finite, got, 0), where(finite, expected, 0), 1e-9);
}

TEST_CASE("random programs on Reals have the derivatives of operators, in every nesting of three transforms") {
  for (unsigned seed = 0; seed < 250; ++seed) {
    CAPTURE(seed);
    const Program program(seed, 10, Program::kSmoothKinds);
    const Var x = 2 * noise(seed, {3});
    Function got = program.on_reals(), expected = program.on_vars();
    for (unsigned order = 1, choice = seed; order <= 3; ++order, choice /= 5) {
      CAPTURE(order);
      got = kTransforms[choice % 5](got);
      expected = kTransforms[choice % 5](expected);
      CHECK(near(got(x), expected(x), 1e-10));
    }
  }
}

TEST_CASE("random programs on Reals keep the conventions of operators at singular points") {
  constexpr double kPoints[] = {0, 0, 1, -1, 0.5, 2};
  for (unsigned seed = 0; seed < 1000; ++seed) {
    CAPTURE(seed);
    const Program program(seed, 4, Program::kSingularKinds);
    const Var x = numbers({kPoints[seed % 6], kPoints[seed / 6 % 6], kPoints[seed / 36 % 6]});
    Function got = program.on_reals(), expected = program.on_vars();
    for (unsigned order = 1, choice = seed; order <= 2; ++order, choice /= 5) {
      CAPTURE(order);
      got = kTransforms[choice % 5](got);
      expected = kTransforms[choice % 5](expected);
      CHECK(agrees(got(x), expected(x)));
    }
  }
}

TEST_CASE("nested tapes on the Reals of random programs match finite differences") {
  using Reals = std::vector<Real>;
  using Scalar = std::function<Real(const Reals&)>;
  const auto slope_in = [](std::size_t i, const Scalar& f) -> Scalar {
    return [=](const Reals& x) {
      Tape tape;
      const Reals watched = tape.watch(x);
      return tape.gradient(f(watched), watched)[i];
    };
  };
  for (unsigned seed = 0; seed < 108; ++seed) {
    CAPTURE(seed);
    const Program program(seed, 12, Program::kSmoothKinds);
    const Reals x = unpack(2 * noise(seed, {3}));
    Scalar f = [&](const Reals& at) { return program.run(at)[1]; };
    for (unsigned order = 1, choice = seed; order <= 4; ++order, choice /= 3) {
      constexpr double kStep = 1e-6;
      Reals above = x, below = x;
      above[choice % 3] += kStep;
      below[choice % 3] -= kStep;
      const double expected = (f(above) - f(below)).value() / (2 * kStep);
      f = slope_in(choice % 3, f);
      CHECK(near(pack(f(x)), expected, 1e-6));
    }
  }
}

// A random expression with derivatives inside it, whose functions use the variables of those further out.
template <class T>
struct Nesting {
  using Values = std::vector<T>;

  static Var to_var(const Var& x) { return x; }
  static Var to_var(const Real& x) { return pack(x); }
  static T from_var(const Var& x) {
    if constexpr (std::is_same_v<T, Real>)
      return unpack(x)[0];
    else
      return x;
  }

  static T evaluate(std::uint32_t seed, int depth, Values values) {
    std::minstd_rand random(std::mt19937{seed}());
    const auto any = [&] { return values[random() % values.size()]; };
    for (int step = 0; step < 3; ++step) {
      const T a = values.back(), b = any(), c = any();
      // Nested derivatives grow so large that a sine of one would be all rounding error.
      const T next = step == 1 && depth > 0 ? atan(enter(random(), depth - 1, values, c)) : c;
      const std::size_t kind = random() % Program::kSmoothKinds.end;
      values.push_back(Program::compute(kind == 0 ? 2 : kind, next, a) + sin(b * a));
    }
    return values.back();
  }

  static T enter(std::uint32_t seed, int depth, const Values& values, const T& at) {
    const auto body = [&](const T& z) {
      Values inside = values;
      inside.push_back(z);
      return evaluate(seed, depth, inside) * z;
    };
    const Function f = [&](const Var& z) { return to_var(body(from_var(z))); };
    switch (const std::size_t kind = seed % 12) {
      case 5: return from_var(sum(vmap(f)(stack({to_var(at), to_var(at * at)}))));
      case 6: return from_var(checkpoint(f)(to_var(at)));
      case 7: {
        const NoGrad no_grad;
        return body(at * 1) * 1;
      }
      case 8:
      case 9:
      case 10: {
        Tape tape;
        const T z = tape.watch(at * 1), y = body(z), slope = tape.gradient(y, z);
        return kind == 8 ? tape.gradient(slope * y * z, z) + y : slope;
      }
      case 11: return from_var(vjp(f, {to_var(at)}).pull({to_var(values[0])})[0]);
      default: return from_var(kTransforms[kind](f)(to_var(at)));
    }
  }
};

TEST_CASE("derivatives of Reals stay apart in random nestings whose functions use outer variables") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    const Var x = 2 * noise(seed, {2});
    const int depth = 1 + static_cast<int>(seed % 3);
    const Function on_reals = [&](const Var& at) { return pack(Nesting<Real>::evaluate(seed, depth, unpack(at))); };
    const Function on_vars = [&](const Var& at) { return Nesting<Var>::evaluate(seed, depth, {at[0], at[1]}); };
    CHECK(near(kTransforms[seed % 5](on_reals)(x), kTransforms[seed % 5](on_vars)(x), 1e-9));
  }
}

TEST_CASE("second derivatives of Reals hold at a zero length and with slopes out of range") {
  const Function squared = [](const Var& x) {
    const std::vector<Real> v = unpack(x);
    return pack(square(hypot(v[0], v[1])));
  };
  CHECK(near(hessian(squared)(numbers({0, 0})), 2 * eye(2, float64)));
  CHECK(near(by_rows(grad(squared))(numbers({0, 0})), 2 * eye(2, float64)));

  // The slope of the quotient underflows, though its product with the logarithm's does not.
  const auto log_sigmoid = [](const auto& x) { return x * log(1 / (1 + exp(-x))); };
  const Function on_reals = [&](const Var& x) { return pack(log_sigmoid(unpack(x)[0])); };
  const Function on_vars = [&](const Var& x) { return log_sigmoid(x); };
  const Var x = number(-600);
  for (const Transform inner : kTransforms) {
    CHECK(near(inner(on_reals)(x), inner(on_vars)(x)));
    CHECK(near(vjp(inner(on_reals), {x}).values[0], inner(on_vars)(x)));
  }
}

TEST_CASE("a tape's own gradients of Reals are constants to it and to the tapes inside it") {
  Tape outer;
  const Real x = outer.watch(2);
  Tape middle;
  const Real y = middle.watch(x);
  Tape inner;
  const Real z = inner.watch(y), product = y * z;
  const Real slope = middle.gradient(product, y);  // 2x
  CHECK(inner.gradient(slope * z, z).value() == 4);
  CHECK(middle.gradient(slope * y, y).value() == 4);
  CHECK(outer.gradient(slope * x, x).value() == 8);
  CHECK(inner.gradient(x * y, z).value() == 0);
  CHECK_REFUSES(inner.gradient(product, y), "does not track x 0");
  CHECK_REFUSES(inner.gradient(product, {z, x * 2}), "does not track x 1");
  CHECK_REFUSES(outer.gradient(product, inner.watch(1)), "does not track x 0");
  CHECK_REFUSES(outer.watch(z), "inside this one");

  Real stopped;
  {
    const NoGrad no_grad;
    const Real inside = inner.gradient(product * z, z);
    stopped = inside * x;
  }
  CHECK(stopped.is_constant());
}

TEST_CASE("tapes on Reals may end in any order") {
  auto outer = std::make_unique<Tape>();
  const Real x = outer->watch(2);
  Tape inner;
  const Real z = inner.watch(x * x), y = z * z * sin(x);
  outer.reset();
  CHECK(near(pack(inner.gradient(y * exp(z), z)), 24 * std::exp(4) * std::sin(2)));
  CHECK_REFUSES(inner.gradient(y, x), "does not track x 0");
}

TEST_CASE("a pullback through Reals works under later transforms, and on other threads") {
  const Program program(3, 20, Program::kSmoothKinds);
  const Var x = noise(1, {3}), cotangent = noise(2, {2}), batch = noise(3, {5, 2});
  const Pullback got = vjp(program.on_reals(), {x}), expected = vjp(program.on_vars(), {x});
  const Function pull = got.pull, reference = expected.pull;
  CHECK(near(vmap(pull)(batch), vmap(reference)(batch)));
  CHECK(near(vmap(vmap(pull))(stack({batch, -batch})), vmap(vmap(reference))(stack({batch, -batch}))));
  CHECK(near(compile(pull)(cotangent), reference(cotangent)));
  for (const Transform transform : kTransforms)
    CHECK(near(transform(pull)(cotangent), transform(reference)(cotangent)));

  Vars results(2);
  std::thread first([&] { results[0] = pull(cotangent); }), second([&] { results[1] = pull(cotangent); });
  first.join();
  second.join();
  CHECK(all_near(results, Vars(2, reference(cotangent))));
}

TEST_CASE("jvp refuses a Real that another thread computed") {
  const Function f = [](const Var& x) {
    const Real own = unpack(x)[0];
    Real other;
    std::thread([&] { other = own * own; }).join();
    return pack(own + other);
  };
  CHECK_REFUSES(jvp(f, {number(2)}, {number(1)}), "another thread");
  CHECK_REFUSES(hessian(f)(number(2)), "another thread");
}

TEST_CASE("Reals under transforms take float32, matrices, parameters and mapped data") {
  const Var w = parameter(tensor({0.5F, -1.5F})), x = cast(noise(1, {2, 2}), float32), data = noise(2, {3});
  const Function on_reals = [&](const Var& at) {
    const std::vector<Real> v = unpack(at), p = unpack(w);
    const Real shared = v[0] * v[3] * p[0];
    const Function each = [&](const Var& d) { return pack(sin(unpack(d)[0] * shared) * (v[1] - p[1] * v[2])); };
    return cast(sum(vmap(each)(data)), float32);
  };
  const Function on_vars = [&](const Var& at) {
    const Var v = reshape(at, {4});
    return sum(sin(cast(data, float32) * v[0] * v[3] * w[0]) * (v[1] - w[1] * v[2]));
  };
  CHECK(near(hessian(on_reals)(x), hessian(on_vars)(x), 1e-5));
  CHECK(near(by_rows(grad(on_reals))(x), hessian(on_vars)(x), 1e-5));
  Tape tape;
  CHECK(near(tape.gradient(hessian(on_reals)(x), w), tape.gradient(hessian(on_vars)(x), w), 1e-5));
}

}  // namespace
}  // namespace spool::testing
