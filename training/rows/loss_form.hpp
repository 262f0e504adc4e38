// How a loss combines the rows of a batch, which says how the losses of several batches combine.
#pragma once

#include "rows/layout.hpp"

namespace spool::detail {

/// A part of a loss: the elements of `value`, times `scale` and the `factors`, over the `divisors`.
struct LossTerm {
  ValueId value;
  double scale = 1;
  std::vector<ValueId> factors;
  std::vector<ValueId> divisors;
  /// For a weighted mean: the sum or the mean of the batch's weights, for each element.
  std::optional<ValueId> weight;
  bool weight_is_mean = false;
};

struct LossForm {
  /// Whether the loss grows with the rows: a batch with each row twice would have twice the loss.
  bool summed = false;
  /// Empty unless one of them is a weighted mean.
  std::vector<LossTerm> terms;
};

/// For a flat graph whose first output is the loss.
LossForm form_of_loss(const GraphData& graph, const BatchLayout& layout);

}  // namespace spool::detail
