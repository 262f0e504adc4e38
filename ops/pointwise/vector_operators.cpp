// Turns each definition in definitions.hpp into an operator.
#include <spool/detail/pointwise/definitions.hpp>

#include "pointwise/formulas.hpp"
#include "pointwise/from_definition.hpp"
#include "reduce/norm_at_zero.hpp"

namespace spool::detail {
namespace {

template <class T>
T plain(Scalar<T> x) {
  return x.v;
}
bool plain(bool condition) { return condition; }

template <class D, class T>
bool scalar_loop(const void* const* inputs, void* output, std::int64_t count, unsigned repeated) {
  using S = Scalar<T>;
  if constexpr (std::is_same_v<D, pointwise::Div>) {
    const T* divisors = static_cast<const T*>(inputs[1]);
    if (std::count(divisors, divisors + ((repeated & 2U) != 0 ? 1 : count), 0) > 0) return false;
  }
  if constexpr (D::info.arity == 1) {
    return element_loop<T, T>([](S x) { return D::value(x).v; }, inputs, output, count, repeated);
  } else if constexpr (D::info.arity == 2) {
    const auto body = [](S a, S b) { return plain(D::value(a, b)); };
    return element_loop<decltype(body(0, 0)), T, T>(body, inputs, output, count, repeated);
  } else {
    return element_loop<T, bool, T, T>([](bool c, S a, S b) { return D::value(c, a, b).v; }, inputs, output, count,
                                       repeated);
  }
}

template <class D, class... Definitions>
constexpr int index_in(List<Definitions...>) {
  int index = 0;
  static_cast<void>((... && (!std::is_same_v<D, Definitions> && ++index > 0)));
  return index;
}

// Adjustments for the few operators that are more than their definitions.
template <class D>
void adjust(D, Pointwise&, OpDef&) {}

void adjust(pointwise::Div, Pointwise& pointwise, OpDef&) {
  pointwise.formula = division_formula;
  pointwise.fault = "integer division by zero";
}

// A magnitude is the norm of one number.
void adjust(pointwise::Abs, Pointwise&, OpDef& definition) {
  definition.derivative.jvp = [](const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
    jvp_from_slopes(call, tangents, outputs, output_tangents);
    if (is_differentiated(call[0])) step_from_zero(*outputs, *output_tangents, {call[0]}, {tangents[0]});
  };
  definition.derivative.for_higher_order = [](const Call& call, Var* outputs) {
    *outputs = with_curvature_at_zero(*outputs, {call[0]});
  };
}

void adjust(pointwise::Cube, Pointwise& pointwise, OpDef&) {
  pointwise.vjps[0] = [](const Var& g, std::span<const Var> inputs, const Var&) {
    return op<"CubeGradient">({g, inputs[0]});
  };
}

void adjust(pointwise::CubeGradient, Pointwise&, OpDef& definition) { definition.signature = "dY, X"; }

void adjust(pointwise::Where, Pointwise& pointwise, OpDef& definition) {
  definition.signature = "condition, a, b";
  definition.typed = {1, 2};
  definition.derivative.saves_inputs = {0};
  pointwise.vjps[1] = [](const Var& g, std::span<const Var> inputs, const Var&) { return where(inputs[0], g, 0); };
  pointwise.vjps[2] = [](const Var& g, std::span<const Var> inputs, const Var&) { return where(inputs[0], 0, g); };
}

void adjust(pointwise::Gelu, Pointwise&, OpDef& definition) {
  definition.attrs = {choice_attr("approximate", {"none", "tanh"})};
  definition.rules_cover = [](const Call& call) { return call.text("approximate") == "none"; };
  definition.lower = [](const Call& call) -> Vars {
    const Var& x = call[0];  // ½(1 + tanh u) is sigmoid(2u).
    return {chain_mul(sigmoid(1.5957691216057308 * (x + 0.044715 * cube(x))), x)};
  };
}

template <class D>
OpDef define() {
  static Pointwise pointwise{.vector_index = index_in<D>(pointwise::VectorOperators()), .formula = formula_of<D>};
  OpDef definition = from_definition<D>(pointwise);
  for (const DType dtype : kComputeTypes) {
    pointwise.loops[index_of(dtype)] = visit(dtype, []<class T>(T) -> Loop {
      constexpr bool kTaken =
          D::info.takes == Takes::anything || (D::info.takes == Takes::numbers && kNumeric.has(dtype_of<T>));
      // Floats have vector loops.
      if constexpr (kTaken && !is_float(dtype_of<T>)) return scalar_loop<D, T>;
      return nullptr;
    });
  }
  pointwise.compares = requires(Scalar<float> x) {
    { D::value(x, x) } -> std::same_as<bool>;
  };
  adjust(D(), pointwise, definition);
  return pointwise_operator(std::move(definition), pointwise);
}

template <class... Definitions>
OpList define_all(List<Definitions...>) {
  OpList operators;
  const auto add = [&]<class D>(D) {
    constexpr bool kIsStep = std::is_same_v<D, pointwise::Max> || std::is_same_v<D, pointwise::Min>;
    if constexpr (!kIsStep) operators.push_back(define<D>());
  };
  (add(Definitions()), ...);
  return operators;
}

}  // namespace

OpDef extremum_step(bool largest) { return largest ? define<pointwise::Max>() : define<pointwise::Min>(); }

OpList vector_operators() { return define_all(pointwise::VectorOperators()); }

}  // namespace spool::detail
