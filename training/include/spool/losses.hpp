// Losses. The plain cross_entropy(), for classes, comes with the operators. It too leaves out labels of -100.
//
// A prediction and a target have one type and one shape. They do not broadcast, because [n, 1] against [n] would
// silently compare every pair.
#pragma once

#include <optional>
#include <spool/ops/nn.hpp>

SPOOL_API_BEGIN
namespace spool {

/// Options of cross_entropy(), which mean what PyTorch's do.
struct CrossEntropyOptions {
  /// The axis of the scores that runs over the classes: -1 for [batch, tokens, vocabulary].
  int axis = 1;
  /// A weight for each class. A mean then divides by the sum of the labels' weights.
  Var weights = {};
  /// The share of each label, from 0 to 1, that is spread evenly over all the classes.
  double smoothing = 0;
  /// Labels of this value have no loss, and do not count towards a mean. A mean of none is NaN.
  std::optional<std::int64_t> ignored = -100;
  /// How the losses of the labels become one, if at all.
  Reduction reduction = Reduction::mean;
};

/// Softmax cross-entropy against integer `labels`, which have the shape of `scores` without the class axis.
Var cross_entropy(const Var& scores, const Var& labels, const CrossEntropyOptions& options);

/// What a causal language model should predict from `tokens` [batch, tokens]: each row without its first token, and
/// with -100 at its end.
Var next_tokens(const Var& tokens);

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
