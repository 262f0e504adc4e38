// A compiled function of a batch, which the processes of a team compute together.
#pragma once

#include <map>

#include "trainer/dataset.hpp"
#include "trainer/objective.hpp"
#include "trainer/stages.hpp"

namespace spool::detail {

class BatchFunction {
 public:
  /// Calls the objective that it is given on the batch, and may differentiate it.
  using Body = std::function<Vars(const Function& objective, const Vars& batch)>;

  /// `objective` must outlive this.
  BatchFunction(Team team, const Objective& objective, Body body);

  /// The results of one process on all these rows, to rounding. If one process throws, all do.
  Vars operator()(const Dataset& data, const Tensor& rows) const;
  /// Computes a whole batch in this process.
  Vars alone(const Vars& batch) const { return whole_(batch); }

 private:
  /// Nothing if a size depends on the data, since each process must know the sizes of what they add up.
  std::optional<StagedFunction> shared(const std::vector<Tensor>& types, std::int64_t rows) const;

  Team team_;
  const Objective& objective_;
  Body body_;
  Function whole_;
  /// By the sizes of a whole batch's inputs.
  mutable std::map<std::vector<Dim>, std::optional<StagedFunction>> shared_;
};

}  // namespace spool::detail
