// Dropout and batch norm as they train: each records both modes, and assigns the parameters that hold its state.
#pragma once

#include <spool/var.hpp>

namespace spool::detail {

/// Dropout under a mask that is drawn from the parameter `key`.
Var dropout_step(const Var& x, const Var& key, double rate);

/// Batch norm by the batch's statistics, which also move the parameters `mean` and `variance`.
Var batch_norm_step(const Var& x, const Var& scale, const Var& bias, const Var& mean, const Var& variance,
                    double momentum, double epsilon);

}  // namespace spool::detail
