// The loss of a batch as a sum of parts, from which the loss of several batches together follows.
#pragma once

#include <span>

#include "trainer/tally.hpp"

namespace spool::detail {

/// How one part combines over batches.
enum class PartKind {
  /// It is a sum over the rows.
  sum,
  /// Each batch's counts once for each of its rows.
  mean,
  /// It is a weighted mean, and comes with the sum of the batch's weights, or with their mean.
  weighted_by_sum,
  weighted_by_mean,
};

/// One batch's value and weight for each part.
struct BatchParts {
  std::int64_t rows;
  std::vector<double> values;
  std::vector<double> weights;
};

LossTally tally_of(std::span<const PartKind> kinds, const BatchParts& batch);

/// For each batch, the derivatives of the loss of all the batches by its values, and then by its weights. The former
/// do not depend on the values.
std::vector<std::vector<double>> part_slopes(std::span<const PartKind> kinds, std::span<const BatchParts> batches);

}  // namespace spool::detail
