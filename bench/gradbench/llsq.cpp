// The squared error of a polynomial against the sign function, at n points evenly spread over [-1, 1].
#include <spool/ops.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

// `last` is n - 1. As an argument it keeps the points, and all that follows from them, from becoming constants.
spool::Function polynomial_error(std::int64_t n) {
  return [n](const Var& coefficients, const Var& last) {
    const Var t = cast(spool::arange(n), spool::float64) / last * 2 - 1;
    Var polynomial = zeros_like(t);
    for (std::int64_t j = coefficients.size(0); j-- > 0;) polynomial = polynomial * t + coefficients[j];
    return sum(square(sign(t) - polynomial)) / 2;
  };
}

std::vector<Tensor> polynomial_arguments(const Input& input) {
  return {input.tensor("x", 1), spool::scalar(input.number("n") - 1)};
}

}  // namespace

Module llsq() {
  return {
      {"primal",
       [](const Input& input) { return compiled(polynomial_error(input.count("n")), polynomial_arguments(input)); }},
      {"gradient", [](const Input& input) {
         return compiled(grad(polynomial_error(input.count("n"))), polynomial_arguments(input));
       }}};
}

}  // namespace gradbench
