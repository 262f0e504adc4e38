// A graph as a loss to minimise.
#pragma once

#include <spool/trainer.hpp>

#include "graph/graph_data.hpp"

namespace spool::detail {

/// It gives the graph's updates as results and does not write them, so that a step can be checked before it counts.
class Objective {
 public:
  Objective(const Graph& graph, const TrainOptions& options);

  /// For validation: drops the updates, and reads the parameters of `trained`.
  static Objective measuring(const Graph& graph, const Graph& trained, const TrainOptions& options);

  /// From a value for each of inputs() to the loss, and then the next value of each of updated().
  Vars operator()(const Vars& batch) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::string& loss_name() const { return graph_.values[graph_.outputs[0]].name; }
  /// Whether the loss grows with the number of rows.
  bool summed() const { return summed_; }
  /// The parameters that the graph updates by itself.
  const std::map<std::string, Var>& updated() const { return updated_; }
  /// The parameters that the options choose for training.
  std::map<std::string, Var> trained(const TrainOptions& options) const;

 private:
  void list_inputs(const std::string& target);
  Var loss_of(const Var& value, const Vars& batch) const;

  GraphData graph_;
  StandardLoss standard_loss_;
  bool summed_ = false;
  std::vector<Port> inputs_;
  /// The position of a standard loss's target among the inputs.
  std::size_t target_ = 0;
  std::map<std::string, Var> updated_;
};

}  // namespace spool::detail
