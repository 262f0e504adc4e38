// What a Plan holds: a routine, and the contract that its arguments are checked against.
#pragma once

#include <spool/plan.hpp>

#include "bind/routine.hpp"

namespace spool::detail {

struct PlanArguments {
  std::span<const Tensor> inputs, outputs, parameters;
};

/// Which of the parameters that a graph does not update may be compiled in.
enum class Fixing {
  none,
  /// Those that it reads only through StopGradient. The program is stale once one of those has changed.
  frozen,
  /// The program keeps the values that they have now.
  all,
};

struct Program {
  /// `examples` are the inputs: concrete, or abstract if their elements are not known.
  Program(const GraphData& graph, std::span<const Tensor> examples, Fixing fixing = Fixing::none);

  /// Whether a frozen parameter that was compiled in has been written since.
  bool is_stale() const;

  /// Whether the inputs that decide shapes have the values that were compiled in. Gives the first that does not.
  /// It waits for one that is on a device, and may then throw.
  std::optional<std::size_t> changed_shape_input(std::span<const Tensor> given) const;
  /// Their elements are not initialised.
  std::vector<Tensor> allocate_outputs() const;
  bool decides_shape(std::size_t position) const { return !is_abstract(types[position]); }

  Device device;
  std::vector<Port> inputs, outputs, parameters;
  /// The graph's own parameters.
  std::vector<Tensor> weights;
  /// The inputs and then the parameters. One that decides a shape is concrete.
  std::vector<Tensor> types;
  bool has_shape_inputs = false;
  bool has_fixed_parameters;
  /// A frozen parameter that was compiled in. The snapshot makes it move to new memory when it is assigned.
  struct Folded {
    Tensor parameter, snapshot;
    std::uint32_t version;
  };
  std::vector<Folded> folded;
  /// Positions in `types`.
  std::vector<std::size_t> updated;
  std::unique_ptr<const Routine> routine;
  /// For a device, by position in `types`: where in the workspace a small argument from the host goes.
  std::vector<std::size_t> staging;
  std::size_t staging_bytes = 0;
};

/// Abstract tensors for the graph's inputs, with a number for each named size. Errors start with `caller`.
std::vector<Tensor> inputs_with_sizes(const Graph& graph, const std::map<std::string, std::int64_t>& sizes,
                                      std::string_view caller);

struct PlanAccess {
  static Plan make(std::shared_ptr<const Program> program) { return Plan(std::move(program)); }
  static const Program& program(const Plan& plan) { return *plan.program_; }
  static std::span<std::byte> memory(const Workspace& workspace) { return workspace.memory_; }
  static DeviceWorkspace* on_device(const Workspace& workspace) { return workspace.on_device_.get(); }
  /// Plan::run(), which throws if a device fails.
  static Fault run(const Plan& plan, Workspace& workspace, PlanArguments given);
  static Status status(const Fault& fault) {
    Status status;
    status.pattern_ = fault.pattern;
    status.numbers_[0] = fault.first;
    status.numbers_[1] = fault.second;
    status.origin_ = fault.origin;
    return status;
  }
};

}  // namespace spool::detail
