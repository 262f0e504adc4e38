// How many standard errors wide a confidence interval is.
#pragma once

#include <cstdint>

namespace spool::detail {

/// The z with P(|Z| ≤ z) = level, for a standard normal Z.
double normal_half_width(double level);

/// The same for Student's t. NaN with no degrees of freedom.
double student_half_width(double level, std::int64_t degrees_of_freedom);

}  // namespace spool::detail
