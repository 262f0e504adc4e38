// Compiled graphs.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <spool/allocator.hpp>
#include <spool/device.hpp>
#include <spool/graph.hpp>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
class DeviceWorkspace;
struct Program;
struct Origin;
struct PlanAccess;
}  // namespace detail

/// The outcome of a replay. It holds no memory of its own, and refers to the plan.
class [[nodiscard]] Status {
 public:
  /// Whether the outputs were written.
  bool ok() const noexcept { return pattern_ == nullptr; }
  /// The index in the compiled graph of the node that failed, or -1 if the arguments were at fault.
  std::int64_t node() const noexcept;
  /// The operator, the node and the cause. This allocates.
  std::string message() const;

 private:
  friend struct detail::PlanAccess;

  const char* pattern_ = nullptr;
  std::int64_t numbers_[2] = {};
  const detail::Origin* origin_ = nullptr;
};

class Workspace;

/// A graph compiled for fixed sizes and the current threads(). It never changes, so any number of threads can replay
/// it at once, each with its own Workspace. Copies share it.
class Plan {
 public:
  /// The inputs, with every size fixed.
  const std::vector<Port>& inputs() const;
  /// The outputs, with every size fixed.
  const std::vector<Port>& outputs() const;
  /// The parameters, in the order in which run() takes them.
  const std::vector<Port>& parameters() const;

  /// Where it runs: on the device of its graph, its parameters or its examples.
  Device device() const;

  /// The memory that a Workspace needs, on device().
  std::size_t workspace_bytes() const;

  /// New tensors of the right types and shapes for run() to fill, on device().
  std::vector<Tensor> make_outputs() const;

  /// Replays the plan, with no allocation, lock or look-up. Every tensor is contiguous and has the type and shape
  /// of its port, and outputs are writable and overlap nothing else. The exception is an output that scatters a few
  /// elements into an input, as for a KV cache: pass one tensor as both, and it is updated in place. `parameters`
  /// follow parameters(); if there are none, it reads, and perhaps updates, the graph's own. Updates are written only
  /// by a run that succeeds. A parameter of which a snapshot or a view is alive first moves to new memory, which does
  /// allocate.
  ///
  /// On a GPU it waits for the work to finish, and allocates when the tensors' addresses are new to the workspace.
  /// Every tensor is on that GPU, except that an input or parameter of one number or a few integers need not be.
  Status run(Workspace& workspace, std::span<const Tensor> inputs, std::span<Tensor> outputs,
             std::span<const Tensor> parameters = {}) const noexcept;

  /// With `ir`, each step of scalar code is followed by its instructions, and each loop or branch by its own steps.
  enum class Detail { steps, ir };
  /// The steps and their memory, as text for people.
  std::string describe(Detail detail = Detail::steps) const;

  /// A step as describe() shows it, and its time.
  struct StepTime {
    /// Its operators and shape.
    std::string step;
    /// Its median time.
    double microseconds;
  };
  /// Replays the plan `runs` times, and gives the median time of each step. Throws if a run fails.
  std::vector<StepTime> profile(std::span<const Tensor> inputs, int runs) const;

 private:
  friend struct detail::PlanAccess;
  explicit Plan(std::shared_ptr<const detail::Program> program) : program_(std::move(program)) {}

  std::shared_ptr<const detail::Program> program_;
};

/// The memory of one replay at a time. It carries nothing between runs, so it serves any plan that fits in it
/// and has the same device.
class Workspace {
 public:
  /// Allocates the memory, and touches it so that the first run meets no page fault.
  explicit Workspace(const Plan& plan);
  /// Uses the caller's memory, which has at least plan.workspace_bytes() at any alignment, and outlives this.
  /// Throws unless the plan is for the CPU.
  Workspace(const Plan& plan, std::span<std::byte> memory);

 private:
  friend struct detail::PlanAccess;

  std::unique_ptr<std::byte[], detail::FreeArray> owned_;
  std::span<std::byte> memory_;
  std::shared_ptr<detail::DeviceWorkspace> on_device_;
};

/// Thrown for a graph whose shapes vary from step to step of a loop, or with parameters, and for one that
/// branches or loops very long on a GPU. It still runs eagerly.
class NotCompilable : public Error {
 public:
  using Error::Error;
};

/// Whether a plan that is compiled now turns its scalar code into machine code. It does unless set_native_code(false)
/// or SPOOL_NATIVE=0 in the environment forbids it, the system refuses executable memory, or the processor is neither
/// AArch64 nor x86-64 with AVX2. An interpreter then gives the same results, to rounding.
bool native_code();
/// It applies to the whole process, and leaves existing plans as they are.
void set_native_code(bool allowed);

/// Which values a plan uses for the parameters that its graph does not update.
enum class ParameterValues {
  /// Those that they have at each run.
  live,
  /// Those that they have when it is compiled. Convolutions are then faster, and run() takes no other parameters.
  fixed,
};

/// Compiles a graph, with a number for each named size. Throws if one is missing, and NotCompilable if the shapes are
/// still not fixed.
Plan compile(const Graph& graph, const std::map<std::string, std::int64_t>& sizes = {},
             ParameterValues parameters = ParameterValues::live);

/// Compiles a graph for inputs like these. An input whose elements decide a shape is fixed at its example, and run()
/// refuses any other value for it.
Plan compile_for(const Graph& graph, std::span<const Tensor> examples,
                 ParameterValues parameters = ParameterValues::live);

/// A drop-in for `f` that traces and compiles it once for each combination of input shapes, and keeps the most
/// recently used `capacity` plans. It compiles again once a tensor that `f` captures has been written or rebound. Under
/// a tape or another transform it simply calls `f`.
Function compile(Function f, std::size_t capacity = 16);

/// How a call of a function from compile(f) ran.
struct CompiledCall {
  /// Whether a plan gave the results.
  bool ran_as_plan = false;
  /// Whether the call first had to trace `f`.
  bool traced = false;
  /// Why there was no plan. Empty if there was.
  std::string reason;
};

/// The call of such a function that last returned on this thread.
CompiledCall last_compiled_call();

}  // namespace spool
SPOOL_API_END
