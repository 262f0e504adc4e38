// The gradient of a scan whose steps each look up a little of one large value, as x[i] does with a captured x.
//
// A running total for x would cost its whole size in every step. So the backward scan stacks each lookup's indices and
// cotangent, and one scatter afterwards gives the gradient.
#pragma once

#include "control/subgraphs.hpp"

namespace spool::detail {

class Lookups {
 public:
  /// Finds the lookups in a Scan node's body whose tables depend on a wanted capture.
  Lookups(const Backward& scan, const ScanParts& parts);

  /// Whether the input's gradient comes through the lookups alone.
  bool covers(std::size_t input) const { return covered_[input]; }

  /// As vjp_of() for the body, except that no gradient flows into the tables. After the cotangents of the wanted
  /// inputs come the indices and the cotangent of each lookup.
  Vars step_vjp(std::span<const Var> inputs, std::span<const bool> wanted, std::span<const Var> cotangents) const;

  /// Adds to the captures' gradients, from those further results of every step.
  void add_gradients(std::span<const Var> stacked, std::span<Var> gradients) const;

 private:
  void find_covered_inputs();

  const Backward& scan_;
  const GraphData& body_;
  std::size_t first_capture_;
  std::vector<const Node*> nodes_;
  std::vector<bool> covered_;
};

}  // namespace spool::detail
