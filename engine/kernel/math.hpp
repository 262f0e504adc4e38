// The functions of one or two floats that a kernel may call.
#pragma once

#include <string_view>

namespace spool::detail::ir {

struct MathFunction {
  /// In C, for doubles.
  std::string_view name;
  int arity;
  /// A function of one argument ignores the second.
  float (*on_floats)(float, float);
  double (*on_doubles)(double, double);

  float operator()(float a, float b) const { return on_floats(a, b); }
  double operator()(double a, double b) const { return on_doubles(a, b); }
};

/// One of the C library's. Throws for any other name.
const MathFunction& math_function(std::string_view name);

}  // namespace spool::detail::ir
