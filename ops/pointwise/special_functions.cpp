#include <cmath>
#include <spool/detail/pointwise/library_functions.hpp>

#include "pointwise/polygamma.hpp"
#include "runtime/platform.hpp"

namespace spool::detail {

double log_gamma(double x) { return reentrant_lgamma(x); }

double polygamma_value(double order, double x) { return polygammas::value(polygammas::DirectControl(), order, x); }

}  // namespace spool::detail
