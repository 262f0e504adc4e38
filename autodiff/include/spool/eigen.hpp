// Eigen's matrices and solvers on Real and Dual. This is not part of spool.hpp: include it in every file that puts
// them in a matrix, and link Eigen3::Eigen.
#pragma once

#include <spool/detail/eigen_traits.hpp>
#include <spool/detail/eigen_zeros.hpp>
