// Pointwise operators that go element by element: those that the C library computes, logic, and casts.
// A float32 is computed as a double and rounded.
#include <spool/detail/pointwise/library_functions.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "pointwise/exact.hpp"
#include "pointwise/formulas.hpp"
#include "pointwise/from_definition.hpp"
#include "reduce/norm_at_zero.hpp"
#include "tensor/device_memory.hpp"

namespace spool {
namespace detail {
namespace {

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

template <class D>
struct ValueOf {
  template <class... Inputs>
  requires(sizeof...(Inputs) == D::info.arity) auto operator()(Inputs... x) const { return D::value(x...); }
};

// Each is named after its function in the C library, but for these two.
template <class D>
ir::Value c_library_formula(const Call& call, const ir::Value* x) {
  if constexpr (std::is_same_v<D, pointwise::Polygamma>) return polygamma_formula(call, x);
  return library_formula(std::is_same_v<D, pointwise::Gamma> ? "tgamma" : lower_case(D::info.name), call, x);
}

template <class D>
OpDef library_function(D) {
  static Pointwise pointwise{.loops = {loop_for<ValueOf<D>, float>(), loop_for<ValueOf<D>, double>()},
                             .formula = c_library_formula<D>};
  return pointwise_operator(from_definition<D>(pointwise), pointwise);
}

template <class D>
ir::Value logic_formula(const Call&, const ir::Value* x) {
  if (std::is_same_v<D, pointwise::Not>) return !x[0];
  if (std::is_same_v<D, pointwise::Xor>) return x[0] != x[1];
  return std::is_same_v<D, pointwise::And> ? x[0] && x[1] : x[0] || x[1];
}

template <class D>
OpDef logic(D) {
  static const Pointwise pointwise{.loops = {nullptr, nullptr, nullptr, nullptr, loop_for<ValueOf<D>, bool>()},
                                   .formula = logic_formula<D>};
  return pointwise_operator({.name = D::info.name, .doc = D::info.doc, .inputs = {D::info.arity}, .types = kBool},
                            pointwise);
}

struct Power {
  template <std::floating_point T>
  T operator()(T base, T exponent) const {
    return std::pow(base, exponent);
  }
};

template <class T>
bool integer_power_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  bool valid = true;
  const auto body = [&](T base, T exponent) {
    valid = valid && (base != 0 || exponent >= 0);
    return pointwise::integer_power(base, exponent);
  };
  return element_loop<T, T, T>(body, inputs, output, count, repeated) && valid;
}

OpDef library_function(pointwise::Pow) {
  static Pointwise pointwise{.loops = {loop_for<Power, float>(), loop_for<Power, double>(),
                                       integer_power_loop<std::int32_t>, integer_power_loop<std::int64_t>},
                             .formula = power_formula,
                             .fault = "integer division by zero: 0 is raised to a negative power"};
  OpDef definition = from_definition<pointwise::Pow>(pointwise);
  // The usual exponent is a positive constant, and then the slope needs none of the steps that guard its range.
  static const Pointwise::Vjp guarded = pointwise.vjps[0];
  pointwise.vjps[0] = [](const Var& g, std::span<const Var> inputs, const Var& output) {
    const Var &a = inputs[0], &b = inputs[1];
    const bool known = is_plain(b) && b.rank() == 0 && !is_abstract(tensor_of(b)) && device_of(b).is_cpu();
    return known && tensor_of(b).item() >= 0 ? chain_mul(g, chain_mul(b, pow(a, b - 1))) : guarded(g, inputs, output);
  };
  return pointwise_operator(std::move(definition), pointwise);
}

OpDef library_function(pointwise::Hypot) {
  OpDef definition = library_function<pointwise::Hypot>({});
  definition.derivative.jvp = [](const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
    jvp_from_slopes(call, tangents, outputs, output_tangents);
    if (!is_differentiated(call[0]) && !is_differentiated(call[1])) return;
    Vars parts, moves;
    for (std::size_t i = 0; i < 2; ++i) {
      parts.push_back(expand_like(call[i], *outputs));
      moves.push_back(tangents[i].defined() ? expand_like(tangents[i], *outputs) : Var());
    }
    step_from_zero(*outputs, *output_tangents, parts, moves);
  };
  definition.derivative.for_higher_order = [](const Call& call, Var* outputs) {
    *outputs = with_curvature_at_zero(*outputs, {expand_like(call[0], *outputs), expand_like(call[1], *outputs)});
  };
  return definition;
}

DType cast_target(const Call& call) { return parse_dtype(call.text("to")).value_or(float32); }

OpDef cast_operator() {
  static const Pointwise pointwise{
      .choose_loop =
          [](const Call& call) {
            return visit_any(call.dtype(), [&]<class From>(From) {
              return visit_any(cast_target(call), []<class To>(To) -> Loop {
                return [](const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
                  return element_loop<To, From>([](From x) { return convert<To>(x); }, inputs, output, count, repeated);
                };
              });
            });
          },
      .formula = [](const Call& call, const ir::Value* x) { return cast(x[0], cast_target(call)); }};
  return pointwise_operator(
      {.name = "Cast",
       .doc = "x in another type. Floats truncate and saturate as integers, and NaN becomes 0.",
       .types = kAnyType,
       .attrs = {required_attr("to", AttrKind::text, type_names())},
       .infer = [](const Call& call) -> Types {
         return {{cast_target(call), call.shape()}};
       },
       .derivative = {.vjp = first_input([](const Backward& call) { return cast(call.cotangent(), call.dtype()); }),
                      .linear = {0}}},
      pointwise);
}

template <class... Library, class... Logic>
OpList operators_with(List<Library...>, List<Logic...>) {
  return {library_function(Library())..., logic(Logic())..., cast_operator()};
}

}  // namespace

OpList scalar_operators() { return operators_with(pointwise::LibraryFunctions(), pointwise::LogicOperators()); }

}  // namespace detail

using namespace detail;

Var digamma(const Operand& x) { return polygamma(0, x); }

Var polygamma(int order, const Operand& x) {
  if (order < 0) fail("polygamma: the order is {}, but may not be negative", order);
  return call<"Polygamma">(Operand(order), Operand(var_of(x)));
}

Var cast(const Operand& x, DType dtype) {
  const Var value = var_of(x);
  return value.dtype() == dtype ? current_value(value) : op<"Cast">({value}, {{"to", std::string(to_string(dtype))}});
}

}  // namespace spool
