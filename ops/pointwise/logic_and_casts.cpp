// Logic and casts, whose plain loops the compiler vectorises.
#include <spool/detail/pointwise/library_functions.hpp>

#include "core/shapes.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/parameters.hpp"
#include "pointwise/element_loops.hpp"
#include "pointwise/exact.hpp"
#include "pointwise/formulas.hpp"

namespace spool {
namespace detail {
namespace {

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

template <class... Logic>
OpList logic_with_cast(List<Logic...>) {
  return {logic(Logic())..., cast_operator()};
}

}  // namespace

OpList logic_and_cast_operators() { return logic_with_cast(pointwise::LogicOperators()); }

}  // namespace detail

using namespace detail;

Var cast(const Operand& x, DType dtype) {
  const Var value = var_of(x);
  return value.dtype() == dtype ? current_value(value) : op<"Cast">({value}, {{"to", std::string(to_string(dtype))}});
}

}  // namespace spool
