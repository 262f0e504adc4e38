// Training on a device other than the graph's own.
#pragma once

#include <spool/trainer.hpp>

namespace spool::detail {

/// The graph that a trainer works on: the one that it was given, or a copy on the device that the options name.
class Placement {
 public:
  Placement(const Graph& given, std::optional<Device> device);

  const Graph& graph() const { return working_; }
  Device device() const { return device_; }

  /// The options, with a validation graph that shares with graph() whatever it shared with the given one. They also
  /// freeze what a Module has frozen, which a copy of a parameter does not know.
  TrainOptions adapted(TrainOptions options) const;

  /// Runs `work` with the given graph's values in graph(), and delivers them however it ends.
  bool while_working(const std::function<bool()>& work) const;
  /// Copies the values of graph()'s parameters to the given graph.
  void deliver() const;

 private:
  Device device_;
  Graph working_;
  std::vector<std::string> frozen_;
  /// Each given parameter and its copy.
  std::vector<std::pair<Var, Var>> copies_;
};

}  // namespace spool::detail
