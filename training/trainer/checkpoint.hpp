// A checkpoint is a graph file, so save() makes it atomic. docs/trainer.md describes what it adds.
#pragma once

#include <spool/trainer.hpp>

#include "trainer/tally.hpp"

namespace spool::detail {

/// Whatever decides the course of a run, as text by name.
using Settings = std::map<std::string, std::string>;

Settings settings_of(const TrainOptions& options, const std::string& loss, const std::map<std::string, Var>& trained);

/// How far a run has come, and through which data.
struct Position {
  std::int64_t step = 0;
  /// The loss over the rows of the current epoch so far.
  LossTally loss;
  /// Descriptions that tell one set from another. Both are empty until training starts.
  std::string data;
  std::string validation;
  std::vector<EpochRecord> history;
};

/// The model within a graph that was loaded from a checkpoint, with the same parameters. Any other graph is unchanged.
Graph without_checkpoint_record(const Graph& graph);

/// What a checkpoint is of. It refers to the live parameters.
struct Checkpoint {
  Graph graph;
  Vars optimizer_state;
  Settings settings;
  /// The graph's parameters that training changes.
  std::map<std::string, Var> changed;
  /// Whether write() leaves the others out.
  bool omits_frozen;

  void write(const Position& position, const std::filesystem::path& path) const;
  /// Overwrites the parameters and the optimiser's state, unless the file does not match, and then it throws.
  Position restore(const std::filesystem::path& path) const;
};

}  // namespace spool::detail
