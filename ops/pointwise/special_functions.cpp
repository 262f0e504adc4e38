#include <cmath>
#include <spool/detail/pointwise/library_functions.hpp>

#include "pointwise/polygamma.hpp"

namespace spool::detail {

double log_gamma(double x) {
  int sign = 0;  // std::lgamma writes this to a global.
  return lgamma_r(x, &sign);
}

double polygamma_value(double order, double x) { return polygammas::value(polygammas::DirectControl(), order, x); }

}  // namespace spool::detail
