// Zeros, infinities, NaN and the ends of the range, in values and in derivatives.
#include <cmath>

#include "setting.hpp"

namespace spool::test {
namespace {

const Line kSpecial = {0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-30, -1e-30, 100, -100, 1e30, -1e30, kInf, -kInf, kNaN};

// The rows of elementwise operators on floats, as they apply to equal shapes.
void for_each_elementwise_row(const std::function<void(const Row&)>& check) {
  for_each_row([&](const Row& row) {
    const detail::OpDef& op = definition_of(row);
    const bool plain = std::all_of(row.inputs.begin(), row.inputs.end(), [](const Input& input) {
      return !input.dtype && input.shape == Shape{kN, 3};
    });
    if (op.pointwise && op.types.has(float32) && plain) check(row);
  });
}

// Every combination of special values, and a few more to leave a tail.
Arrays special_arguments(std::size_t count) {
  Arrays arguments(count);
  const auto size = std::ssize(kSpecial);
  for (std::int64_t i = 0; i < (count == 1 ? size : size * size) + 3; ++i) {
    for (std::size_t k = 0; k < count; ++k) arguments[k].values.push_back(kSpecial[(k == 0 ? i : i / size) % size]);
  }
  for (Array& argument : arguments) argument = vector_of(argument.values);
  return arguments;
}

Array signs_of_zeros(const Var& x) {
  return elementwise(array_of(x), [](const Line& v) { return v[0] == 0 ? std::copysign(1, v[0]) : 0; });
}

}  // namespace

TEST_SUITE("special values") {
  TEST_CASE("scalars and vectors agree on them, in values and in gradients") {
    for_each_elementwise_row([](const Row& row) {
      const Function f = [&](const Vars& x) {
        Vars results = row.f(x);
        for (std::size_t i = 0; i < x.size() && is_float(results[0].dtype()); ++i)
          results.push_back(derivative(row.f, i)(x)[0]);
        return results;
      };
      const Arrays arguments = special_arguments(row.inputs.size());
      for_each_setting([&](const Setting& s) {
        const Function one_by_one = s.compiled ? compile(f) : f;
        const Vars together = s.run(f, arguments);
        std::vector<Vars> apart(together.size());
        for (std::size_t i = 0; i < arguments[0].values.size(); ++i) {
          Vars scalars;
          for (const Array& argument : arguments) scalars.emplace_back(full({}, argument.values[i], s.dtype));
          const Vars results = one_by_one(scalars);
          for (std::size_t k = 0; k < results.size(); ++k) apart[k].push_back(results[k]);
        }
        for (std::size_t k = 0; k < together.size(); ++k)
          CHECK(disparity(together[k], array_of(stack(apart[k]))) == "");
        CHECK(disparity(signs_of_zeros(together[0]).var(float64), signs_of_zeros(stack(apart[0]))) == "");
      });
    });
  }

  TEST_CASE("vector functions treat them as the C library does") {
    const std::pair<const char*, double (*)(double)> functions[] = {
        {"Exp", std::exp},  {"Expm1", std::expm1}, {"Log", std::log},   {"Log1p", std::log1p},    {"Sin", std::sin},
        {"Cos", std::cos},  {"Tanh", std::tanh},   {"Erf", std::erf},   {"Erfc", std::erfc},      {"Sqrt", std::sqrt},
        {"Abs", std::fabs}, {"Floor", std::floor}, {"Ceil", std::ceil}, {"Round", std::nearbyint}};
    for (const auto& function : functions) {
      INFO(std::string(function.first));
      for_each_setting([&](const Setting& s) {
        const Array x = array_of(special_arguments(1)[0].var(s.dtype));
        const Var expected = elementwise(x, [&](const Line& v) { return function.second(v[0]); }).var(s.dtype);
        const Var y = s.value(applied(function.first), x);
        CHECK(disparity(y, array_of(expected)) == "");
        CHECK(disparity(signs_of_zeros(y).var(float64), signs_of_zeros(expected)) == "");
      });
    }
  }

  TEST_CASE("a zero cotangent or tangent stays zero through elementwise operators") {
    for_each_elementwise_row([](const Row& row) {
      const Arrays arguments = special_arguments(row.inputs.size());
      const Array zero = filled_with(arguments[0].shape, 0);
      const Function swapped = [&](const Vars& x) { return row.f(Vars(x.rbegin(), x.rend())); };
      for_each_setting([&](const Setting& s) {
        if (s.value(row.f, arguments).dtype() != s.dtype) return;
        for (const Function& f : {row.f, swapped}) {
          CHECK(disparity(s.gradient(f, arguments, 0), zero) == "");
          CHECK(disparity(s.tangent(f, arguments, 0), zero) == "");
        }
      });
    });
  }

  TEST_CASE("a zero cotangent or tangent stays zero through reducing operators") {
    for (const std::string op :
         {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMin", "Softmax",
          "LogSoftmax", "CumSum", "Standardize", "cumprod", "cross_entropy"}) {
      const Function f = op == "cumprod"         ? Function([](X x) { return cumprod(x); })
                         : op == "cross_entropy" ? Function([](X x) { return cross_entropy(x, zeros({1}, int64)); })
                                                 : applied(op);
      for (const Line& line : {Line{1, kInf, 0}, Line{kNaN, 2, 3}, Line{-kInf, -kInf, -kInf}, Line{0, 0, 0}}) {
        INFO(op, " of ", to_string(tensor(line)));
        for_each_setting([&](const Setting& s) {
          const Array x{{1, 3}, line};
          CHECK(differs(s.gradient(f, x, 0), {0, 0, 0}) == "");
          const Var tangent = s.tangent(f, x, 0);
          CHECK(disparity(tangent, filled_with(tangent.shape(), 0)) == "");
        });
      }
    }
  }

  TEST_CASE("the branch that is not picked never poisons a derivative") {
    const Function guarded = [](X x) { return where(x > 0, sqrt(x) + log(x) / x + 1 / x, 3 * x * x + x); };
    for_each_width([&](const Setting& s, const Same& same) {
      for (const double x : {0, -1}) {
        CHECK(disparity(s.gradient(guarded, same(x)), same(6 * x + 1)) == "");
        CHECK(disparity(s.tangent(guarded, same(x)), same(6 * x + 1)) == "");
        CHECK(disparity(s.gradient(derivative(guarded), same(x)), same(6)) == "");
        CHECK(disparity(s.tangent(derivative(guarded), same(x)), same(6)) == "");
      }
    });
  }

  TEST_CASE("a zero cotangent still differentiates as a product") {
    const Function f = [](X x) { return square(sin(x)); };
    for_each_width([&](const Setting& s, const Same& same) {
      CHECK(disparity(s.gradient(derivative(f), same(0)), same(2)) == "");
      CHECK(disparity(s.tangent(derivative(f), same(0)), same(2)) == "");
      CHECK(disparity(s.gradient(applied("CubeGradient"), {same(0), same(2)}), same(12)) == "");
    });
  }

  TEST_CASE("masks select, so an infinite cotangent does not cross them") {
    const std::vector<Function> blocked_at_minus_one = {relu,
                                                        [](X x) { return max(x, 0); },
                                                        [](X x) { return min(x, -2); },
                                                        [](X x) { return clip(x, 0, 1); },
                                                        [](X x) { return where(x > 0, x, 0); },
                                                        [](X x) {
                                                          return reduce_max(stack({x, zeros_like(x)}), 0);
                                                        }};
    for_each_width([&](const Setting& s, const Same& same) {
      for (const Function& f : blocked_at_minus_one) {
        CHECK(disparity(s.gradient(f, same(-1), kInf), same(0)) == "");
        CHECK(disparity(s.tangent(f, same(-1), kInf), same(0)) == "");
      }
    });
  }

  TEST_CASE("products, convolutions and factorisations follow IEEE") {
    for_each_setting([](const Setting& s) {
      const Arrays x = {{{1, 1, 1}, {0}}, {{1, 1, 1}, {kInf}}};
      for (const char* op : {"MatMul", "Conv"}) {
        CHECK(differs(s.value(applied(op), x), {kNaN}) == "");
        CHECK(differs(s.gradient(applied(op), x, 0), {kNaN}) == "");
      }
      const Array unknown = filled_with({2, 2}, kNaN), partly{{2, 2}, {0, 1, kNaN, 2}};
      CHECK(differs(s.value(det, partly), {kNaN}) == "");
      CHECK(disparity(s.value(inverse, unknown), unknown) == "");
      CHECK(differs(s.value(cholesky, unknown), {kNaN, 0, kNaN, kNaN}) == "");
      CHECK(differs(s.value([](X a) { return eigh(a).values; }, partly), {kNaN, kNaN}) == "");
    });
  }

  TEST_CASE("NaN wins in any argument order, and Max and Min then pass no gradient") {
    for_each_width([](const Setting& s, const Same& same) {
      CHECK(disparity(s.value(relu, same(kNaN)), same(kNaN)) == "");
      CHECK(disparity(s.value(clip, {same(kNaN), same(0), same(1)}), same(kNaN)) == "");
      for (const char* op : {"Max", "Min"}) {
        for (const char* ties : {"all", "split", "first"}) {
          for (const Arrays& x : {Arrays{same(kNaN), same(kInf)}, Arrays{same(-kInf), same(kNaN)},
                                  Arrays{same(1), same(kNaN), same(2)}}) {
            CHECK(disparity(s.value(applied(op, {{"ties", ties}}), x), same(kNaN)) == "");
            CHECK(disparity(s.gradient(applied(op, {{"ties", ties}}), x), same(0)) == "");
          }
        }
      }
    });
  }

  TEST_CASE("NaN wins in a reduction wherever it lies, and the first one is the arg-extreme") {
    // Each line has its first NaN in another place, and one at its end.
    constexpr std::int64_t kLength = 83;
    const auto value = [](const Shape& i) { return i[0] == i[1] ? kNaN : static_cast<double>(i[0] * i[1] % 7); };
    const Array x = generate({kLength, kLength}, value);
    const Array ending =
        generate(x.shape, [&](const Shape& i) { return std::max(i[0], i[1]) == kLength - 1 ? kNaN : value(i); });
    Array first = generate({kLength}, [](const Shape& i) { return static_cast<double>(i[0]); });
    first.values.back() = 0;
    for_each_setting([&](const Setting& s) {
      for (const int axis : {0, 1}) {
        for (const char* op : {"ReduceMax", "ReduceMin", "ReduceSum", "ReduceProd", "ReduceL2", "ReduceLogSumExp"}) {
          CHECK(differs(s.value(applied(op, {{"axes", Shape{axis}}}), x), Line(kLength, kNaN)) == "");
        }
        for (const char* op : {"ArgMax", "ArgMin"})
          CHECK(differs(s.value(applied(op, {{"axis", axis}}), ending), first.values) == "");
      }
      CHECK(differs(s.value([](X v) { return max_pool(v, {2}); }, Array{{1, 1, 6}, {kNaN, 1, 2, kNaN, -kInf, -kInf}}),
                    {kNaN, kNaN, -kInf}) == "");
      CHECK(differs(s.value([](X v) { return sort(v); }, vector_of({kNaN, kInf, -1})), {-1, kInf, kNaN}) == "");
    });
  }

  TEST_CASE("slopes at kinks") {
    for_each_width([](const Setting& s, const Same& same) {
      for (const char* op : {"Relu", "Abs"}) {
        CHECK(disparity(s.gradient(applied(op), same(0)), same(0)) == "");
        CHECK(disparity(s.tangent(applied(op), same(0)), same(0)) == "");
      }
      for (const double bound : {-1, 2}) {
        CHECK(disparity(s.gradient(clip, {same(bound), same(-1), same(2)}), same(1)) == "");
        CHECK(disparity(s.tangent(applied("Clip", {{"min", -1.0}, {"max", 2.0}}), same(bound)), same(1)) == "");
      }
      CHECK(disparity(s.gradient(hypot, {same(0), same(0)}), same(0)) == "");
      CHECK(disparity(s.gradient(applied("ReduceL2"), same(0)), same(0)) == "");
      CHECK(differs(s.value(applied("ReduceLogSumExp"), same(-kInf)), {-kInf}) == "");
      CHECK(disparity(s.gradient(applied("ReduceLogSumExp"), same(-kInf)), same(0)) == "");
    });
  }

  TEST_CASE("Pow has its true derivatives at zero") {
    for_each_width([](const Setting& s, const Same& same) {
      // The exponent, and the first two derivatives in the base.
      for (const Line& known : {Line{0, 0, 0}, Line{1, 1, 0}, Line{2, 0, 2}, Line{3, 0, 0}, Line{0.5, kInf, -kInf}}) {
        const Arrays x = {same(0), same(known[0])};
        CHECK(disparity(s.gradient(pow, x), same(known[1])) == "");
        CHECK(disparity(s.gradient(derivative(pow), x), same(known[2])) == "");
        CHECK(disparity(s.tangent(derivative(pow), x), same(known[2])) == "");
      }
      const Function in_exponent = derivative(pow, 1);
      for (const Function& f :
           {in_exponent, derivative(in_exponent, 0), derivative(in_exponent, 1), derivative(derivative(pow), 1)}) {
        CHECK(disparity(s.value(f, {same(0), same(2)}), same(0)) == "");
      }
      CHECK(disparity(s.value(derivative(derivative(pow), 1), {same(2), same(0)}), same(0.5)) == "");
      CHECK(disparity(s.gradient(pow, {same(-2), same(3)}), same(12)) == "");
    });
  }

  TEST_CASE("ReduceProd and Det have their true derivatives at zero") {
    const Function product = [](X x) { return prod(x); };
    for_each_setting([&](const Setting& s) {
      CHECK(differs(s.gradient(product, vector_of({2, 0, 3})), {0, 6, 0}) == "");
      CHECK(differs(s.gradient(product, Array{{2, 2}, {2, 0, 0, 3}}), {0, 0, 0, 0}) == "");
      CHECK(differs(s.value(hessian(product), vector_of({2, 0, 3})), {0, 3, 0, 3, 0, 2, 0, 2, 0}) == "");
      CHECK(differs(s.value(hessian(product), vector_of({0, 0, 3})), {0, 3, 0, 3, 0, 0, 0, 0, 0}) == "");
      CHECK(differs(s.gradient(det, Array{{2, 2}, {1, 2, 2, 4}}), {4, -2, -2, 1}) == "");
      CHECK(differs(s.value(hessian(det), Array{{2, 2}, {1, 2, 2, 4}}),
                    {0, 0, 0, 1, 0, 0, -1, 0, 0, -1, 0, 0, 1, 0, 0, 0}) == "");
    });
  }

  TEST_CASE("elementwise operators do not overflow where the result is representable") {
    for_each_width([](const Setting& s, const Same& same) {
      for (const double size : {s.huge(), s.tiny()}) {
        const Function slope_in_divisor = [size](X b, X a) { return derivative(applied("Div"), 1)(a, b) * size; };
        CHECK(disparity(s.value(slope_in_divisor, {same(size), same(size)}), same(-1)) == "");
      }
      // 1 / b overflows here, but a small cotangent over b does not.
      const double subnormal = s.tiny() * 0x1p-27;
      CHECK(disparity(s.gradient(applied("Div"), {same(0), same(subnormal)}, s.tiny()), same(0x1p27)) == "");
      const Function divisor_first = [](X b, X a) { return a / b; };
      CHECK(disparity(s.gradient(divisor_first, {same(s.tiny()), same(1)}, s.tiny()), same(-s.huge())) == "");
      CHECK(disparity(s.gradient(divisor_first, {same(0x1p-20), same(s.tiny())}, s.huge()), same(-0x1p40)) == "");
      CHECK(disparity(s.gradient(divisor_first, {same(0x1p30), same(s.huge())}, 0x1p60), same(-s.huge())) == "");
      for (const double x : {1000.0, s.huge(), kInf}) {
        // The operator, its values at -x and x, and its slopes there.
        const std::pair<const char*, Line> limits[] = {
            {"Sigmoid", {0, 1, 0, 0}}, {"Softplus", {0, x, 0, 1}}, {"Tanh", {-1, 1, 0, 0}}, {"Gelu", {0, x, 0, 1}}};
        for (const auto& limit : limits) {
          INFO(std::string(limit.first), " at ", x);
          for (const int side : {0, 1}) {
            const Array at = same(side == 0 ? -x : x);
            CHECK(disparity(s.value(applied(limit.first), at), same(limit.second[side])) == "");
            CHECK(disparity(s.gradient(applied(limit.first), at), same(limit.second[2 + side])) == "");
            CHECK(disparity(s.gradient(derivative(applied(limit.first)), at), same(0)) == "");
          }
        }
      }
    });
  }

  TEST_CASE("reductions and softmaxes do not overflow where the result is representable") {
    for_each_setting([](const Setting& s) {
      for (const double size : {s.huge(), s.tiny()}) {
        const Array x = vector_of({3 * size, -4 * size});
        CHECK(differs(s.value(applied("ReduceL2"), x) / size, {5}) == "");
        CHECK(differs(s.gradient(applied("ReduceL2"), x), {0.6, -0.8}) == "");
      }
      for (const double top : {1000.0, -1000.0, s.huge(), -s.huge()}) {
        const Array x{{1, 3}, {top, -kInf, top}};
        const Function loss = [](X v) { return cross_entropy(v, zeros({1}, int64)); };
        CHECK(differs(s.value(applied("ReduceLogSumExp"), x), {top + std::log(2)}) == "");
        CHECK(differs(s.gradient(applied("ReduceLogSumExp"), x), {0.5, 0, 0.5}) == "");
        CHECK(differs(s.value(applied("Softmax"), x), {0.5, 0, 0.5}) == "");
        CHECK(differs(s.gradient([](X v) { return softmax(v)[{0, 0}]; }, x), {0.25, 0, -0.25}) == "");
        CHECK(differs(s.value(applied("LogSoftmax"), x), {-std::log(2), -kInf, -std::log(2)}) == "");
        CHECK(differs(s.gradient([](X v) { return log_softmax(v)[{0, 0}]; }, x), {0.5, 0, -0.5}) == "");
        CHECK(differs(s.value(loss, x), {std::log(2)}) == "");
        CHECK(differs(s.gradient(loss, x), {-0.5, 0, 0.5}) == "");
      }
      CHECK(differs(s.value(applied("ReduceL2"), vector_of({1, -kInf})), {kInf}) == "");
      CHECK(differs(s.value(applied("ReduceLogSumExp"), vector_of({1, kInf})), {kInf}) == "");
      CHECK(differs(s.gradient(applied("ReduceLogSumExp"), vector_of({1, kInf})), {kNaN, kNaN}) == "");
      CHECK(differs(s.gradient(applied("ReduceLogSumExp"), vector_of({1, kInf}), 0), {0, 0}) == "");
    });
  }

  TEST_CASE("a mean is in range if its terms are") {
    for_each_setting([](const Setting& s) {
      const double large = s.huge() * (s.dtype == float32 ? 0x1p7 : 0x1p23), small = s.tiny() / 3;
      const Line sizes = {large, -large, small};
      for (const std::int64_t n : {2, 3000}) {
        const Array rows = generate({3, n}, [&](const Shape& i) { return sizes[i[0]]; });
        const Var scale = vector_of(sizes).var(s.dtype);
        CHECK(differs(s.value([](X x) { return mean(x, 1); }, rows) / scale, {1, 1, 1}) == "");
        CHECK(differs(s.value([](X x) { return mean(transpose(x), 0); }, rows) / scale, {1, 1, 1}) == "");
      }
      const double root = std::sqrt(large);
      const Array spread = vector_of({root, -root, root, -root});
      CHECK(differs(s.value([](X x) { return variance(x, {}, false, 1); }, spread) / large, {4.0 / 3}) == "");
      CHECK(differs(s.value([](X x) { return standard_deviation(x); }, vector_of({large, -large})) / large, {1}) == "");
      CHECK(differs(s.value([](X x) { return mean(x, 1); }, Array{{2, 2}, {1, kInf, kInf, -kInf}}), {kInf, kNaN}) ==
            "");
    });
  }

  TEST_CASE("no rewrite changes a NaN, an infinity or the sign of a zero") {
    const std::vector<Function> tempting = {[](X x) { return x + 0; },           [](X x) { return 0 - x; },
                                            [](X x) { return x * 0; },           [](X x) { return x - x; },
                                            [](X x) { return x / x; },           [](X x) { return exp(log(x)); },
                                            [](X x) { return square(sqrt(x)); }, [](X x) { return pow(x, 0.5); },
                                            [](X x) { return max(x, 0); },       [](X x) { return -(x - 1); }};
    for (const Function& f : tempting) {
      for_each_setting([&](const Setting& s) {
        const Var y = s.value(f, special_arguments(1)), expected = f(special_arguments(1)[0].var(s.dtype));
        CHECK(disparity(y, array_of(expected)) == "");
        CHECK(disparity(signs_of_zeros(y).var(float64), signs_of_zeros(expected)) == "");
      });
    }
  }
}

}  // namespace spool::test
