// Pointwise operators that the C library computes, element by element. A float32 is computed as a double and rounded.
#include <spool/detail/pointwise/library_functions.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "pointwise/element_loops.hpp"
#include "pointwise/exact.hpp"
#include "pointwise/formulas.hpp"
#include "pointwise/from_definition.hpp"
#include "reduce/norm_at_zero.hpp"
#include "tensor/device_memory.hpp"

namespace spool {
namespace detail {
namespace {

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

template <class... Library>
OpList operators_with(List<Library...>) {
  return {library_function(Library())...};
}

}  // namespace

OpList scalar_operators() { return operators_with(pointwise::LibraryFunctions()); }

}  // namespace detail

using namespace detail;

Var digamma(const Operand& x) { return polygamma(0, x); }

Var polygamma(int order, const Operand& x) {
  if (order < 0) fail("polygamma: the order is {}, but may not be negative", order);
  return call<"Polygamma">(Operand(order), Operand(var_of(x)));
}

}  // namespace spool
