// The loss of many batches.
#pragma once

#include <cstdint>
#include <vector>

namespace spool::detail {

/// Adds up the losses of batches so that the mean does not depend on how the rows were cut into them.
struct LossTally {
  /// A term of the loss that is a weighted mean.
  struct Weighted {
    /// The sum of each row's weight times its loss.
    double sum = 0;
    double weight = 0;
    double rows = 0;
  };

  /// The other terms, added up over the rows.
  double sum = 0;
  std::vector<Weighted> weighted;

  void add(const LossTally& other) {
    if (weighted.size() < other.weighted.size()) weighted.resize(other.weighted.size());
    sum += other.sum;
    for (std::size_t i = 0; i < other.weighted.size(); ++i) {
      weighted[i].sum += other.weighted[i].sum;
      weighted[i].weight += other.weighted[i].weight;
      weighted[i].rows += other.weighted[i].rows;
    }
  }

  double mean(std::int64_t rows) const {
    double total = sum;
    for (const Weighted& term : weighted) total += term.weight == 0 ? 0 : term.sum / term.weight * term.rows;
    return total / static_cast<double>(rows);
  }
};

}  // namespace spool::detail
