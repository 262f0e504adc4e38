// Losses. cross_entropy(), for classes, comes with the operators.
//
// The prediction and the target have one type and one shape. They do not broadcast, because [n, 1] against [n] would
// silently compare every pair.
#pragma once

#include <spool/ops/nn.hpp>

SPOOL_API_BEGIN
namespace spool {

/// (prediction - target)².
Var mean_squared_error(const Var& prediction, const Var& target, Reduction reduction = Reduction::mean);

/// |prediction - target|.
Var mean_absolute_error(const Var& prediction, const Var& target, Reduction reduction = Reduction::mean);

/// Half the squared error up to an error of `delta`, and a straight line from there on.
Var huber_loss(const Var& prediction, const Var& target, double delta = 1, Reduction reduction = Reduction::mean);

/// The cross-entropy of sigmoid(logits) against probabilities from 0 to 1, without overflow.
Var binary_cross_entropy(const Var& logits, const Var& target, Reduction reduction = Reduction::mean);

}  // namespace spool
SPOOL_API_END
