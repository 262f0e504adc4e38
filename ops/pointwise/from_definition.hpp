// The schema and the derivative of a pointwise operator, from its definition.
#pragma once

#include <spool/detail/pointwise/scalar.hpp>

#include "pointwise/family.hpp"

namespace spool::detail {

template <>
struct Applier<Var> {
  template <class D, class... Inputs>
  static Var apply(const Inputs&... inputs) {
    static const OpDef& definition = find_pointwise(D::info.name);
    return definition(std::initializer_list<Var>{inputs...});
  }
  static Var number_like(const Var& x, double number) { return full({}, number, x.dtype()); }
};

// Calls a slope with `at(0)`, `at(1)`, …, which are the inputs and then the output.
template <class D, int I, class T, class At>
T vjp_from_slope(const T& g, At at) {
  if constexpr (D::info.arity == 1)
    return times(g, SlopeOf<D, I, T>::at(at(1), at(0)));
  else
    return times(g, SlopeOf<D, I, T>::at(at(2), at(0), at(1)));
}

template <class D, int I>
void add_slope(Pointwise& pointwise, OpDef& definition) {
  using Slope = SlopeOf<D, I, Var>;
  if constexpr (Slope::kExists) {
    if (Slope::kReadsInputs) definition.derivative.saves_inputs = InputSet::all();
    definition.derivative.saves_outputs = definition.derivative.saves_outputs || Slope::kReadsOutput;
    pointwise.vjps[I] = [](const Var& g, std::span<const Var> inputs, const Var& output) {
      return vjp_from_slope<D, I>(g,
                                  [&](std::size_t i) -> const Var& { return i < inputs.size() ? inputs[i] : output; });
    };
    for (const DType dtype : kComputeTypes) {
      if (!is_float(dtype)) continue;
      pointwise.scalar_vjps[index_of(dtype)][I] = visit_float(dtype, []<class T>(T) -> Pointwise::ScalarVjp {
        return [](double g, const double* values) -> double {
          return vjp_from_slope<D, I>(Scalar<T>(g), [&](std::size_t i) { return Scalar<T>(values[i]); }).v;
        };
      });
    }
  }
}

template <class D, class T>
double scalar_value(const double* inputs) {
  if constexpr (D::info.arity == 1)
    return of<D>(Scalar<T>(inputs[0])).v;
  else
    return of<D>(Scalar<T>(inputs[0]), inputs[1]).v;
}

/// Fills in `pointwise`, except for its loops.
template <class D>
OpDef from_definition(Pointwise& pointwise) {
  constexpr Info kInfo = D::info;
  OpDef definition{.name = kInfo.name,
                   .doc = kInfo.doc,
                   .inputs = {kInfo.arity},
                   .types = kInfo.takes == Takes::floats    ? kFloats
                            : kInfo.takes == Takes::numbers ? kNumeric
                                                            : kComputed};
  if constexpr (SlopeOf<D, 0, Var>::kExists) {
    for (const DType dtype : kComputeTypes) {
      if (!is_float(dtype)) continue;
      pointwise.scalar_values[index_of(dtype)] = visit_float(dtype, []<class T>(T) { return &scalar_value<D, T>; });
    }
  }
  add_slope<D, 0>(pointwise, definition);
  add_slope<D, 1>(pointwise, definition);
  return definition;
}

}  // namespace spool::detail
