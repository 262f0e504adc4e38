#include "trainer/loss_parts.hpp"

namespace spool::detail {
namespace {

bool is_weighted(PartKind kind) { return kind == PartKind::weighted_by_sum || kind == PartKind::weighted_by_mean; }

// What turns a batch's weight into the sum of its rows' weights.
double weight_scale(PartKind kind, const BatchParts& batch) {
  return kind == PartKind::weighted_by_mean ? static_cast<double>(batch.rows) : 1;
}

}  // namespace

LossTally tally_of(std::span<const PartKind> kinds, const BatchParts& batch) {
  const auto rows = static_cast<double>(batch.rows);
  LossTally tally;
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    if (!is_weighted(kinds[i])) {
      tally.sum += batch.values[i] * (kinds[i] == PartKind::sum ? 1 : rows);
      continue;
    }
    // A batch whose weights sum to zero has no mean, and adds nothing to the mean over all the rows.
    const double weight = batch.weights[i] * weight_scale(kinds[i], batch);
    tally.weighted.push_back({weight == 0 ? 0 : batch.values[i] * weight, weight, rows});
  }
  return tally;
}

std::vector<std::vector<double>> part_slopes(std::span<const PartKind> kinds, std::span<const BatchParts> batches) {
  LossTally total;
  double rows = 0;
  for (const BatchParts& batch : batches) {
    total.add(tally_of(kinds, batch));
    rows += static_cast<double>(batch.rows);
  }
  std::vector<std::vector<double>> slopes;
  for (const BatchParts& batch : batches) {
    std::vector<double>& own = slopes.emplace_back(2 * kinds.size());
    auto weighted = total.weighted.begin();
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      if (!is_weighted(kinds[i])) {
        own[i] = kinds[i] == PartKind::sum ? 1 : static_cast<double>(batch.rows) / rows;
        continue;
      }
      const LossTally::Weighted& all = *weighted++;
      if (all.weight == 0 || batch.weights[i] == 0) continue;
      const double share = weight_scale(kinds[i], batch) / all.weight;
      own[i] = share * batch.weights[i];
      own[kinds.size() + i] = share * (batch.values[i] - all.sum / all.weight);
    }
  }
  return slopes;
}

}  // namespace spool::detail
