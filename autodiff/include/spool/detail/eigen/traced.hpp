// What the routines that can be traced share.
//
// A traced Real stands for many values, so such a routine selects where Eigen branches. Each operation becomes a node
// of the graph, so it also skips the work on constant zeros.
#pragma once

#include <spool/detail/eigen/values.hpp>
#include <spool/ops/pointwise.hpp>

namespace spool::detail::eigen {

template <class S>
bool is_traced(const S& x) {
  if constexpr (RealBased<S>)
    return primal(x).is_traced();
  else
    return false;
}

template <class Matrix>
bool any_traced(const Matrix& a) {
  for (Index j = 0; j < a.cols(); ++j) {
    for (Index i = 0; i < a.rows(); ++i) {
      if (is_traced(a.coeff(i, j))) return true;
    }
  }
  return false;
}

/// Like variation(), without reading the value.
template <RealBased S>
S traced_variation(const S& x) {
  return x - unpack(spool::stop_gradient(pack(primal(x))))[0];
}

/// Calls the side that the condition picks. If the condition is traced, calls both and selects.
template <class C, class Then, class Else>
auto branch(const C& condition, const Then& then, const Else& otherwise) -> decltype(then()) {
  if constexpr (std::is_same_v<C, Condition>) {
    if (condition.is_traced()) {
      const auto taken = then();
      return where(condition, taken, otherwise());
    }
  }
  return condition ? then() : otherwise();
}

template <class S>
void swap_where(const Condition& condition, S& a, S& b) {
  if (is_constant_zero(a) && is_constant_zero(b)) return;
  const S first = a;
  a = where(condition, b, a);
  b = where(condition, first, b);
}

template <class Total, class A, class B>
void subtract_product(Total& total, const A& a, const B& b) {
  if (!is_constant_zero(a) && !is_constant_zero(b)) total -= a * b;
}

}  // namespace spool::detail::eigen
