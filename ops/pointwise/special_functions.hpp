#pragma once

namespace spool::detail {

/// log |Γ(x)|, safe on any thread.
double log_gamma(double x);

/// The `order`-th derivative of the digamma function. NaN unless the order is a whole number from 0 to 100.
double polygamma_value(double order, double x);

}  // namespace spool::detail
