#pragma once

#include "kernel/kernel.hpp"
#include "schedule/schedule.hpp"

namespace spool::detail {

/// What a back end makes of a group.
struct Step {
  Kernel kernel;
  SmallVector<Place, 4> inputs;
  /// Each is the whole of a new storage.
  SmallVector<ValueId, 2> outputs;
  /// Pairs of (output, input) positions that may share memory: each element is read before it is overwritten.
  std::vector<std::pair<std::size_t, std::size_t>> in_place;
  /// Whether every pair may, because it reads all that it needs before it writes anything.
  bool reads_first = false;
  /// False only if the kernel is known never to fault.
  bool may_fail = true;
  /// If it is set, it puts back what the kernel changed in output 0, which was input 0. It gets the kernel's scratch,
  /// which lives to the end of the run.
  std::function<void(void* output, std::byte* scratch)> undo;
  OriginPtr origin;
  std::string label;
  /// Gives the IR that it runs, or the steps of the graphs that it runs. May be empty.
  std::function<std::string()> listing;
  /// For a device: about how many kernels it adds to a recording, and whether the CPU does its work.
  std::size_t launches = 1;
  bool on_host = false;
};

/// The step of a single node, but for its kernel and its label.
inline Step step_of(const Schedule& schedule, const Node& node) {
  Step step{.origin = node.origin};
  for (const ValueId input : node.inputs) step.inputs.push_back(schedule.places[input]);
  for (std::uint32_t j = 0; j < node.outputs; ++j) step.outputs.push_back(node.first_output + j);
  return step;
}

inline bool has_elements(const Types& types) {
  return std::any_of(types.begin(), types.end(), [](const Type& type) { return product(type.shape) > 0; });
}

}  // namespace spool::detail
