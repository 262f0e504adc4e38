// A graph as a loss to minimise.
#pragma once

#include <set>
#include <spool/trainer.hpp>

#include "rows/loss_form.hpp"
#include "trainer/loss_parts.hpp"

namespace spool::detail {

/// It gives the graph's updates as results and does not write them, so that a step can be checked before it counts.
class Objective {
 public:
  /// The graph in training mode.
  static Objective training(const Graph& graph, const TrainOptions& options);
  /// The options' validation graph, or else `trained`, in evaluation mode. It has no updates, and reads the parameters
  /// of `trained`.
  static Objective validation(const Graph& trained, const TrainOptions& options);

  /// From a value for each of inputs() to the loss, perhaps its parts and their weights, and then the next value of
  /// each of updated().
  Vars operator()(const Vars& batch) const;
  /// The same, for as long as this lives.
  Function function() const {
    return [this](const Vars& batch) { return (*this)(batch); };
  }
  /// The position of the first of updated() among the results.
  std::size_t first_update() const { return has_weights() ? 3 : 1; }

  /// How the parts of the loss combine over batches. Unless it has_weights(), its only part is the loss itself.
  const std::vector<PartKind>& parts() const { return parts_; }
  bool has_weights() const { return parts_.size() > 1 || parts_[0] > PartKind::mean; }
  /// Whether the weights depend on a float parameter.
  bool has_learned_weights() const { return has_learned_weights_; }
  /// The numbers of one batch, from its results.
  BatchParts parts_in(const Vars& results, std::int64_t rows) const;
  LossTally tally(const Vars& results, std::int64_t rows) const { return tally_of(parts_, parts_in(results, rows)); }

  const std::vector<Port>& inputs() const { return inputs_; }
  const BatchLayout& layout() const { return layout_; }
  const std::string& loss_name() const { return loss_name_; }
  /// Whether the loss grows with the number of rows.
  bool summed() const { return form_.summed; }
  /// The parameters that the graph updates by itself.
  const std::map<std::string, Var>& updated() const { return updated_; }
  /// The parameters that the options choose for training.
  std::map<std::string, Var> trained(const TrainOptions& options) const;
  /// Stops the gradients of the float parameters that are neither these nor updated, so that plans may compile them in.
  void freeze_all_but(const std::map<std::string, Var>& trained);

 private:
  /// The graph is in one mode, and its only output is the loss or the prediction.
  Objective(GraphData graph, const TrainOptions& options);

  std::vector<Tensor> list_inputs(const std::string& target);
  void list_parts();
  bool takes_labels() const;
  Vars loss_of(const Var& value, const Vars& batch) const;
  Vars label_loss(const Var& scores, const Var& labels) const;
  Var unless_frozen(const Var& value) const;
  Vars with_terms(const Vars& batch) const;

  GraphData graph_;
  std::string loss_name_;
  StandardLoss standard_loss_;
  std::int64_t class_axis_;
  double label_smoothing_;
  /// Whether the elements of the graph's value are added up, and not averaged.
  bool adds_elements_;
  std::vector<Port> inputs_;
  /// The position of a standard loss's target among the inputs.
  std::size_t target_ = 0;
  std::map<std::string, Var> updated_;
  std::set<const ParameterCell*> frozen_;
  BatchLayout layout_;
  LossForm form_;
  /// The graph that the terms refer to, if there are any.
  GraphData flat_;
  std::vector<PartKind> parts_;
  bool has_learned_weights_ = false;
};

}  // namespace spool::detail
