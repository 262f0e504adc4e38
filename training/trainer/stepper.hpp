// The compiled parts of training.
#pragma once

#include <spool/optimizers.hpp>

#include "trainer/batch_function.hpp"

namespace spool::detail {

/// A step has two halves. Between them a bad step can still be refused.
class Stepper {
 public:
  Stepper(const Graph& graph, const TrainOptions& options, Team team);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  struct Update {
    LossTally loss;
    /// The gradients, and then the next values of the parameters that the graph updates.
    Vars changes;
  };
  /// Takes the rows `batch` at a time. Changes nothing. Throws Diverged unless the loss and the gradients are finite.
  Update prepare(const Dataset& data, const Tensor& rows, std::int64_t batch) const;
  void apply(const Update& update) { write_(update.changes); }

  /// The mean loss over the rows. Changes nothing, and throws Diverged unless it is finite.
  double validate(const Dataset& data, std::int64_t batch);
  /// Throws Diverged unless the trained parameters are finite.
  void check_parameters() const;

  const Objective& objective() const { return objective_; }
  /// Made when it is first asked for, since a graph that cannot be validated can still be trained.
  const Objective& validation();
  const std::map<std::string, Var>& trained() const { return trained_; }
  /// The trained parameters, and those that the graph updates itself.
  std::map<std::string, Var> changed() const;
  Vars optimizer_state() const { return optimizer_->state(); }

 private:
  Vars differentiate(const Function& objective, const Vars& batch, bool is_share) const;
  Update checked(const BatchFunction& f, const Dataset& data, const Tensor& rows, bool is_share) const;
  Vars weigh(const Function& objective, const Vars& batch) const;
  std::vector<std::vector<double>> slopes_for(const Dataset& data, const std::vector<Tensor>& batches) const;
  Update accumulate(const Dataset& data, const std::vector<Tensor>& batches,
                    const std::vector<std::vector<double>>& slopes) const;
  /// Gives the parameters that the graph updates itself the last of `values`.
  void advance(const Vars& values) const;
  void write(const Vars& changes);
  [[noreturn]] void diverge(const std::string& what, const BatchFunction& f, const Dataset& data,
                            const Tensor& rows) const;

  Team team_;
  Objective objective_;
  Graph graph_;
  TrainOptions options_;
  std::optional<Objective> validation_;
  std::map<std::string, Var> trained_;
  std::unique_ptr<Optimizer> optimizer_;
  BatchFunction differentiate_;
  /// For a step of several batches: the part_slopes() of the batch in hand, its share of the gradients, and its
  /// weights.
  Var slopes_;
  BatchFunction differentiate_share_;
  BatchFunction weigh_;
  Function write_;
  std::optional<BatchFunction> measure_;
};

}  // namespace spool::detail
