// Pointwise operators that go element by element: those that the C library computes, logic, and casts.
// A float32 is computed as a double and rounded.
#include <cmath>

#include "core/shapes.hpp"
#include "pointwise/family.hpp"
#include "pointwise/special_functions.hpp"

namespace spool {
namespace detail {
namespace {

using In = std::span<const Var>;

// `Value` is a lambda's type: with no captures, it is all that a loop needs.
template <class Value, class T, class... Others>
bool loop_of(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  const auto body = [](T x, Others... others) { return static_cast<T>(Value()(x, others...)); };
  return element_loop<T, T, Others...>(body, inputs, output, count, repeated);
}

template <class Value, class T>
constexpr Loop loop_for() {
  if constexpr (std::is_invocable_v<Value, T>)
    return loop_of<Value, T>;
  else
    return loop_of<Value, T, T>;
}

template <class Value>
OpDef real_function(const char* name, const char* doc, Value, Pointwise::Pull first, Pointwise::Pull second = nullptr) {
  static const Pointwise pointwise{.loops = {loop_for<Value, float>(), loop_for<Value, double>()},
                                   .pulls = {first, second}};
  return pointwise_operator({.name = name,
                             .doc = doc,
                             .inputs = {second ? 2U : 1U},
                             .types = kFloats,
                             .saves_inputs = InputSet::all(),
                             .saves_outputs = true},
                            pointwise);
}

template <class Value, class Slope>
OpDef unary(const char* name, const char* doc, Value value, Slope) {
  return real_function(name, doc, value, [](const Var& g, In x, const Var&) { return chain_mul(g, Slope()(x[0])); });
}

template <class Value>
OpDef logic(const char* name, const char* doc, Value) {
  static const Pointwise pointwise{.loops = {nullptr, nullptr, nullptr, nullptr, loop_for<Value, bool>()}};
  return pointwise_operator(
      {.name = name, .doc = doc, .inputs = {std::is_invocable_v<Value, bool> ? 1U : 2U}, .types = kBool}, pointwise);
}

struct Power {
  template <std::floating_point T>
  T operator()(T base, T exponent) const {
    return std::pow(base, exponent);
  }
  template <std::integral T>
  T operator()(T base, T exponent) const {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = wrapping_multiply(base, base)) {
      if (exponent % 2 == 1) result = wrapping_multiply(result, base);
    }
    return result;
  }
};

template <class T>
bool integer_power_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  bool valid = true;
  const auto body = [&](T base, T exponent) {
    valid = valid && (base != 0 || exponent >= 0);
    return Power()(base, exponent);
  };
  return element_loop<T, T, T>(body, inputs, output, count, repeated) && valid;
}

OpDef power() {
  // A zero exponent silences the infinite x⁻¹ at a zero base. There the result is flat in a positive exponent.
  static const Pointwise pointwise{
      .loops = {loop_for<Power, float>(), loop_for<Power, double>(), integer_power_loop<std::int32_t>,
                integer_power_loop<std::int64_t>},
      .fault = "integer division by zero: 0 is raised to a negative power",
      .pulls = {[](const Var& g, In x, const Var&) { return chain_mul(g, chain_mul(x[1], pow(x[0], x[1] - 1))); },
                [](const Var& g, In x, const Var& y) {
                  return chain_mul(g, chain_mul(y, log(where(x[0] == 0 && x[1] >= 0, 1, x[0]))));
                }}};
  return pointwise_operator({.name = "Pow",
                             .doc = "a to the power b. A negative integer power truncates like division.",
                             .inputs = {2},
                             .types = kNumeric,
                             .saves_inputs = InputSet::all(),
                             .saves_outputs = true},
                            pointwise);
}

DType cast_target(const Call& call) { return parse_dtype(call.text("to")).value_or(float32); }

OpDef cast_operator() {
  static const Pointwise pointwise{.choose_loop = [](const Call& call) {
    return visit(call.dtype(), [&]<class From>(From) {
      return visit(cast_target(call), []<class To>(To) -> Loop {
        return [](const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
          return element_loop<To, From>([](From x) { return convert<To>(x); }, inputs, output, count, repeated);
        };
      });
    });
  }};
  return pointwise_operator(
      {.name = "Cast",
       .doc = "x in another type. Floats truncate and saturate as integers, and NaN becomes 0.",
       .attrs = {required_attr("to", AttrKind::text, {"float32", "float64", "int32", "int64", "bool"})},
       .infer = [](const Call& call) -> Types {
         return {{cast_target(call), call.shape()}};
       },
       .vjp = first_input([](const Backward& call) { return cast(call.cotangent(), call.dtype()); }),
       .linear = {0}},
      pointwise);
}

// x / (x² + y²), without forming the squares.
Var over_squared_norm(const Var& x, In both) {
  const Var length = hypot(both[0], both[1]);
  return x / length / length;
}

// The slope of a norm, which is zero at the origin.
Var direction(const Var& g, const Var& x, const Var& length) {
  return chain_mul(where(length == 0, 0, g), where(length == 0, 0, x / length));
}

}  // namespace

OpList scalar_operators() {
  using X = const Var&;
  // clang-format off
  return {
      unary("Tan", "The tangent.", [](double x) { return std::tan(x); }, [](X x) { return 1 + square(tan(x)); }),
      unary("Asin", "The inverse sine.", [](double x) { return std::asin(x); },
            [](X x) { return 1 / sqrt((1 - x) * (1 + x)); }),
      unary("Acos", "The inverse cosine.", [](double x) { return std::acos(x); },
            [](X x) { return -1 / sqrt((1 - x) * (1 + x)); }),
      unary("Atan", "The inverse tangent.", [](double x) { return std::atan(x); },
            [](X x) { return 1 / (1 + square(x)); }),
      unary("Sinh", "The hyperbolic sine.", [](double x) { return std::sinh(x); }, [](X x) { return cosh(x); }),
      unary("Cosh", "The hyperbolic cosine.", [](double x) { return std::cosh(x); }, [](X x) { return sinh(x); }),
      unary("Asinh", "The inverse hyperbolic sine.", [](double x) { return std::asinh(x); },
            [](X x) { return 1 / hypot(x, 1); }),
      unary("Acosh", "The inverse hyperbolic cosine.", [](double x) { return std::acosh(x); },
            [](X x) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); }),
      unary("Atanh", "The inverse hyperbolic tangent.", [](double x) { return std::atanh(x); },
            [](X x) { return 1 / ((1 - x) * (1 + x)); }),
      unary("Lgamma", "The logarithm of the gamma function's magnitude.", [](double x) { return log_gamma(x); },
            [](X x) { return digamma(x); }),
      real_function("Polygamma", "The a-th derivative of the digamma function at b. The order a has no gradient.",
                    [](double order, double x) { return polygamma_value(order, x); }, nullptr,
                    [](X g, In x, X) { return chain_mul(g, op<"Polygamma">({x[0] + 1, x[1]})); }),
      real_function("Atan2", "The angle of the point (b, a).", [](double y, double x) { return std::atan2(y, x); },
                    [](X g, In x, X) { return chain_mul(g, over_squared_norm(x[1], x)); },
                    [](X g, In x, X) { return chain_mul(g, over_squared_norm(-x[0], x)); }),
      real_function("Hypot", "√(a² + b²), without overflow. Its gradient at the origin is 0.",
                    [](double a, double b) { return std::hypot(a, b); },
                    [](X g, In x, X y) { return direction(g, x[0], y); },
                    [](X g, In x, X y) { return direction(g, x[1], y); }),
      power(),
      logic("And", "a and b.", [](bool a, bool b) { return a && b; }),
      logic("Or", "a or b.", [](bool a, bool b) { return a || b; }),
      logic("Xor", "a or b, but not both.", [](bool a, bool b) { return a != b; }),
      logic("Not", "Not x.", [](bool x) { return !x; }),
      cast_operator(),
  };
  // clang-format on
}

}  // namespace detail

using namespace detail;

Var digamma(const Operand& x) { return polygamma(0, x); }

Var polygamma(int order, const Operand& x) {
  if (order < 0) fail("polygamma: the order is {}, but may not be negative", order);
  return call<"Polygamma">(Operand(order), Operand(var_of(x)));
}

Var cast(const Operand& x, DType dtype) {
  const Var value = var_of(x);
  return value.dtype() == dtype ? value : op<"Cast">({value}, {{"to", std::string(to_string(dtype))}});
}

}  // namespace spool
