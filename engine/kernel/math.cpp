#include "kernel/math.hpp"

#include <algorithm>
#include <cmath>

#include "runtime/platform.hpp"
#include "runtime/text.hpp"

namespace spool::detail::ir {
namespace {

template <class Function>
constexpr MathFunction math_entry(std::string_view name, int arity, Function function) {
  return {name, arity, function, function};
}

#define SPOOL_UNARY(name) math_entry(#name, 1, [](auto a, auto) { return std::name(a); })
#define SPOOL_BINARY(name) math_entry(#name, 2, [](auto a, auto b) { return std::name(a, b); })
// clang-format off
constexpr MathFunction kMathFunctions[] = {
    SPOOL_UNARY(sqrt), SPOOL_UNARY(exp), SPOOL_UNARY(log), SPOOL_UNARY(sin), SPOOL_UNARY(cos), SPOOL_UNARY(tanh),
    SPOOL_UNARY(floor), SPOOL_UNARY(round), SPOOL_UNARY(cbrt), SPOOL_UNARY(exp2), SPOOL_UNARY(expm1), SPOOL_UNARY(log2),
    SPOOL_UNARY(log10), SPOOL_UNARY(log1p), SPOOL_UNARY(tan), SPOOL_UNARY(asin), SPOOL_UNARY(acos), SPOOL_UNARY(atan),
    SPOOL_UNARY(sinh), SPOOL_UNARY(cosh), SPOOL_UNARY(asinh), SPOOL_UNARY(acosh), SPOOL_UNARY(atanh), SPOOL_UNARY(erf),
    SPOOL_UNARY(erfc), SPOOL_UNARY(tgamma), 
    math_entry("lgamma", 1, [](auto a, auto) { return static_cast<decltype(a)>(reentrant_lgamma(a)); }),
    SPOOL_BINARY(pow), SPOOL_BINARY(hypot), SPOOL_BINARY(atan2), SPOOL_BINARY(fmod), SPOOL_BINARY(remainder),
    SPOOL_BINARY(copysign), SPOOL_BINARY(fmax)};
// clang-format on
#undef SPOOL_UNARY
#undef SPOOL_BINARY

}  // namespace

const MathFunction& math_function(std::string_view name) {
  const MathFunction* found = std::ranges::find(kMathFunctions, name, &MathFunction::name);
  if (found == std::end(kMathFunctions)) fail("kernel IR: there is no math function \"{}\"", name);
  return *found;
}

}  // namespace spool::detail::ir
