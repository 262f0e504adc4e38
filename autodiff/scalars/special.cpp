#include <spool/ops/pointwise.hpp>
#include <spool/special.hpp>

#include "dispatch/operands.hpp"

namespace spool {

using namespace detail;

namespace {

Var in_float64(const char* caller, Var (*f)(const Var&), const Var& x) {
  if (!is_float(x.dtype())) fail("{}: x is {}, but must be a float", caller, x.dtype());
  return cast(f(cast(x, float64)), x.dtype());
}

}  // namespace

Var erfcx(const Operand& x) { return in_float64("erfcx", tails::scaled_erfc, var_of(x)); }

Var log_ndtr(const Operand& x) { return in_float64("log_ndtr", tails::log_normal_distribution, var_of(x)); }

}  // namespace spool
