#include <cmath>
#include <numbers>

#include "table.hpp"

namespace spool::test {
namespace {

using std::numbers::pi;
using Unary = Var (*)(const Operand&);
using Binary = Var (*)(const Operand&, const Operand&);
using D = double;

Reference each(D (*f)(D)) {
  return [f](In x) { return elementwise(x, [f](const Line& v) { return f(v[0]); }); };
}

D normal_cdf(D x) { return std::erfc(-x / std::sqrt(2)) / 2; }
D gelu_by_tanh(D x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))); }

// The defining series, with the rest of it summed by the midpoint rule and its first correction.
D digamma_series(D x) {
  D sum = 0;
  for (int k = 0; k < 1000; ++k) sum -= 1 / (x + k);
  return sum + std::log(x + 999.5) + std::pow(x + 999.5, -2) / 24;
}
D trigamma_series(D x) {
  D sum = 0;
  for (int k = 0; k < 1000; ++k) sum += 1 / ((x + k) * (x + k));
  return sum + 1 / (x + 999.5) - std::pow(x + 999.5, -3) / 12;
}

D largest(const Line& v) { return *std::max_element(v.begin(), v.end()); }
D smallest(const Line& v) { return *std::min_element(v.begin(), v.end()); }

void add_unary(Rows& rows) {
  const auto add = [&](const char* op, Unary f, D (*reference)(D), D low = -2, D high = 2) {
    rows.push_back({op, f, {data({kN, 3}, low, high)}, each(reference)});
  };
  add("Neg", operator-, [](D x) { return -x; });
  add("Sign", sign, [](D x) { return x == 0 ? 0 : x / std::abs(x); });
  add("Abs", abs, std::fabs);
  add("Floor", floor, std::floor);
  add("Ceil", ceil, std::ceil);
  add("Round", round, std::nearbyint);
  add("Square", square, [](D x) { return x * x; });
  add("Cube", cube, [](D x) { return x * x * x; });
  add(
      "Reciprocal", reciprocal, [](D x) { return 1 / x; }, 0.5);
  add("Sqrt", sqrt, std::sqrt, 0.2);
  add("Cbrt", cbrt, std::cbrt, 0.2);
  add("Cbrt", cbrt, std::cbrt, -3, -0.2);
  add("Exp", exp, std::exp);
  add("Exp2", exp2, std::exp2);
  add("Expm1", expm1, std::expm1);
  add("Log", log, std::log, 0.2);
  add("Log2", log2, std::log2, 0.2);
  add("Log10", log10, std::log10, 0.2);
  add("Log1p", log1p, std::log1p, -0.8);
  add("Sin", sin, std::sin, -7, 7);
  add("Cos", cos, std::cos, -7, 7);
  add("Tan", tan, std::tan, -1.2, 1.2);
  add("Asin", asin, std::asin, -0.9, 0.9);
  add("Acos", acos, std::acos, -0.9, 0.9);
  add("Atan", atan, std::atan);
  add("Sinh", sinh, std::sinh);
  add("Cosh", cosh, std::cosh);
  add("Tanh", tanh, std::tanh);
  add("Asinh", asinh, std::asinh);
  add("Acosh", acosh, std::acosh, 1.1, 4);
  add("Atanh", atanh, std::atanh, -0.9, 0.9);
  add("Erf", erf, std::erf);
  add("Erfc", erfc, std::erfc);
  add("Gamma", tgamma, std::tgamma, 0.5, 4);
  add("Lgamma", lgamma, std::lgamma, 0.3, 5);
  add("Lgamma", lgamma, std::lgamma, -1.7, -1.3);
  add("Polygamma", digamma, digamma_series, 0.4, 30);
  add(
      "Polygamma", [](const Operand& x) { return polygamma(1, x); }, trigamma_series, 0.7, 30);
  add("Sigmoid", sigmoid, [](D x) { return 1 / (1 + std::exp(-x)); });
  add("Softplus", softplus, [](D x) { return std::log(1 + std::exp(x)); });
  add("Relu", relu, [](D x) { return std::max(x, 0.0); });
  add("Gelu", gelu, [](D x) { return x * normal_cdf(x); });
  add("Not", operator!, [](D x) { return 1 - x; });
  add("StopGradient", stop_gradient, [](D x) { return x; });
  const Input x = data({kN, 3});
  rows.push_back(direct("Identity", {}, {x}, each([](D v) { return v; })));
  rows.push_back(direct("Gelu", {{"approximate", "tanh"}}, {x}, each(gelu_by_tanh)));
  rows.push_back(direct("GeluSlope", {}, {x},
                        each([](D v) { return normal_cdf(v) + v * std::exp(-v * v / 2) / std::sqrt(2 * pi); })));
  rows.push_back(direct("Cast", {{"to", "float64"}}, {x}, [](In v) { return v[0].as(float64); }));
  rows.push_back(direct("Cast", {{"to", "int32"}}, {x}, [](In v) { return v[0].as(int32); }));
  rows.push_back(direct("Clip", {{"min", -1}, {"max", 1}}, {x}, each([](D v) { return std::clamp(v, -1.0, 1.0); })));
  rows.push_back(direct("Clip", {{"max", 1}}, {x}, each([](D v) { return std::min(v, 1.0); })));
}

void add_binary(Rows& rows) {
  std::optional<DType> result;
  const auto add = [&](const char* op, const Function& f, D (*element)(D, D), D low_a = -2, D low_b = -2) {
    const Reference reference = [element, result](In x) {
      const Array y = elementwise(x, [element](const Line& v) { return element(v[0], v[1]); });
      return result ? y.as(*result) : y;
    };
    for (const auto& [a, b] : {std::pair<Shape, Shape>{{kN, 3}, {kN, 3}}, {{kN, 1, 3}, {2, 1}}, {{}, {}}}) {
      rows.push_back({op, f, {data(a, low_a), data(b, low_b)}, reference, {{4, 3}, {4}}});
    }
  };
  add("Add", Binary(operator+), [](D a, D b) { return a + b; });
  add("Sub", Binary(operator-), [](D a, D b) { return a - b; });
  add("Mul", Binary(operator*), [](D a, D b) { return a * b; });
  add(
      "Div", Binary(operator/), [](D a, D b) { return a / b; }, -2, 0.5);
  add("Pow", Binary(pow), std::pow, 0.5);
  add("Atan2", Binary(atan2), std::atan2, 0.2);
  add("Hypot", Binary(hypot), std::hypot);
  add("Fmod", Binary(fmod), std::fmod, -2, 0.5);
  add("Remainder", Binary(remainder), std::remainder, -2, 0.5);
  add("CopySign", Binary(copysign), std::copysign);
  add("ChainMul", Binary(chain_mul), [](D a, D b) { return a * b; });
  add(
      "ChainDiv", applied("ChainDiv"), [](D a, D b) { return a / b; }, -2, 0.5);
  add("AbsorbingMul", applied("AbsorbingMul"), [](D a, D b) { return a * b; });
  add("CubeGradient", applied("CubeGradient"), [](D dy, D x) { return 3 * x * x * dy; });
  add(
      "Max", [](X a, X b) { return max(a, b); }, std::fmax);
  add(
      "Min", [](X a, X b) { return min(a, b); }, std::fmin);
  result = boolean;
  add("Equal", Binary(operator==), [](D a, D b) -> D { return a == b; });
  add("Less", Binary(operator<), [](D a, D b) -> D { return a < b; });
  add("LessOrEqual", Binary(operator<=), [](D a, D b) -> D { return a <= b; });
  add("Greater", Binary(operator>), [](D a, D b) -> D { return a > b; });
  add("GreaterOrEqual", Binary(operator>=), [](D a, D b) -> D { return a >= b; });
  add("And", Binary(operator&&), [](D a, D b) { return a * b; });
  add("Or", Binary(operator||), std::fmax);
  add("Xor", Binary(logical_xor), [](D a, D b) { return std::abs(a - b); });
}

void add_extremum(Rows& rows, const std::string& op, D (*extreme)(const Line&)) {
  const Reference reference = [extreme](In x) { return elementwise(x, extreme); };
  rows.push_back(direct(op, {}, {data({kN, 3})}, reference));
  for (const char* ties : {"all", "split", "first"}) {
    rows.push_back(
        direct(op, {{"ties", ties}}, {data({kN, 3}), data({3}), data({kN, 1}), data({kN, 3})}, reference, {{4}}));
  }
  // Y has to follow the Xs when they are moved. There is one output fewer than there are Xs.
  const Function gradient = [op](X dy, X a, X b, X c) {
    const auto number = [](X x) { return cast(x, float64); };
    const Var y = cast(applied(op)(number(a), number(b), number(c)), dy.dtype());
    return applied(op + "Gradient", {}, 2)({y, dy, a, b, c});
  };
  const Reference masked = [extreme](In x) -> Arrays {
    const Array y = elementwise({x[1], x[2], x[3]}, extreme);
    const auto share = [&](const Array& own) {
      return fold_to(elementwise({x[0], y, own}, [](const Line& v) { return v[1] == v[2] ? v[0] : 0; }), own.shape,
                     total);
    };
    return {share(x[1]), share(x[2])};
  };
  rows.push_back({op + "Gradient", gradient, {data({kN, 3}), data({kN, 3}), data({3}), data({kN, 1})}, masked, {{4}}});
}

}  // namespace

Rows pointwise_rows() {
  Rows rows;
  add_unary(rows);
  add_binary(rows);
  add_extremum(rows, "Max", largest);
  add_extremum(rows, "Min", smallest);
  const Reference chosen = [](In x) { return elementwise(x, [](const Line& v) { return v[0] != 0 ? v[1] : v[2]; }); };
  rows.push_back({"Where", where, {mask({kN, 3}), data({kN, 3}), data({kN, 3})}, chosen, {{4}}});
  rows.push_back({"Where", where, {mask({kN, 1}), data({3}), data({})}, chosen});
  rows.push_back({"Clip", clip, {data({kN, 3}), data({}, -1, -0.5), data({}, 0.5, 1)}, [](In x) {
                    return elementwise(x, [](const Line& v) { return std::clamp(v[0], v[1], v[2]); });
                  }});
  return rows;
}

}  // namespace spool::test
