#include "bind/scalar_kernels.hpp"

#include <atomic>
#include <cstdlib>
#include <spool/plan.hpp>

#include "native/native.hpp"
#include "passes/relax.hpp"
#include "runtime/allocation.hpp"
#include "runtime/parallel.hpp"
#include "vm/interpreter.hpp"

namespace spool {
namespace detail {
namespace {

// Tasks share the rows in runs of this many, which is the most lanes that a vector has.
constexpr std::int64_t kRowsInARun = 16;

std::atomic<bool> native_code_allowed = true;

bool environment_allows_native_code() {
  const char* given = std::getenv("SPOOL_NATIVE");
  const std::string_view setting = given ? given : "";
  if (!setting.empty() && setting != "0" && setting != "1") fail("SPOOL_NATIVE is \"{}\", but must be 0 or 1", setting);
  return setting != "0";
}

int tasks_for_rows(const Schedule& schedule, const Group& group) {
  std::int64_t elements = 0;
  for (const Node* node : group.nodes) elements += schedule.graph.type(node->first_output).size();
  // In code that keeps its values in registers, this many operations take as long as one of a tile program.
  constexpr std::int64_t kOperationsPerCost = 4;
  // With two runs each, even the task that has the short last one fills a vector.
  return task_count(elements / kOperationsPerCost, group.shape[0] / (2 * kRowsInARun));
}

// Each task's scratch holds its fault, its range of rows, its table of inputs and then the kernel's own scratch.
Kernel share_rows(Kernel kernel, std::size_t inputs, Dim rows, int tasks) {
  struct Header {
    Fault fault;
    Share range;
  };
  const std::size_t own_bytes = align_up(sizeof(Header) + (inputs + 1) * sizeof(void*));
  const std::size_t task_bytes = own_bytes + align_up(kernel.scratch);
  const auto run = [=, inner = std::move(kernel.run)](const Buffers& buffers) {
    parallel_for(tasks, [&](int task) {
      Header& header = *buffers.temporary<Header>(task * task_bytes);
      void** table = buffers.temporary<void*>(task * task_bytes + sizeof(Header));
      header.range = share(rows, tasks, task, kRowsInARun);
      *std::copy_n(buffers.inputs, inputs, table) = &header.range;
      header.fault = inner({table, buffers.outputs, buffers.scratch + task * task_bytes + own_bytes});
    });
    for (int task = 0; task < tasks; ++task) {
      if (const Fault& fault = buffers.temporary<Header>(task * task_bytes)->fault) return fault;
    }
    return Fault();
  };
  return {run, tasks * task_bytes};
}

}  // namespace

ScalarKernels::ScalarKernels() : is_native_(native_code()), lowering_(is_native_ ? kNative : kInterpreted) {}

void ScalarKernels::add(const Schedule& schedule, const Group& group, std::vector<Step>& steps) {
  const bool has_rows = group.kind == Group::Kind::rows;
  const int tasks = has_rows ? tasks_for_rows(schedule, group) : 1;
  auto [function, step, relaxes] =
      has_rows ? lowering_.lower_rows(schedule, group, tasks > 1) : lowering_.lower(schedule, group);
  const auto kept = std::make_shared<const ir::Function>(relaxes ? relaxed(std::move(function)) : std::move(function));
  step.listing = [shown = kept->exact ? kept->exact : kept] { return to_string(*shown); };
  pending_.push_back({steps.size(), kept, has_rows ? group.shape[0] : 0, tasks});
  steps.push_back(std::move(step));
}

void ScalarKernels::finish(std::vector<Step>& steps) && {
  std::vector<native::Request> requests;
  for (const Pending& pending : pending_)
    requests.push_back({pending.function.get(), pending.tasks > 1 ? kRowsInARun : pending.rows});
  std::optional<std::vector<Kernel>> kernels = is_native_ ? native::compile(requests) : std::nullopt;
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    const auto& [position, function, rows, tasks] = pending_[i];
    Step& step = steps[position];
    step.kernel = kernels ? std::move((*kernels)[i]) : vm::interpret(function->exact ? *function->exact : *function);
    if (tasks > 1) step.kernel = share_rows(std::move(step.kernel), step.inputs.size(), rows, tasks);
    if (kernels) step.label = "native " + step.label;
  }
}

}  // namespace detail

void set_native_code(bool allowed) { detail::native_code_allowed = allowed; }

bool native_code() {
  static const bool environment_allows = detail::environment_allows_native_code();
  return detail::native_code_allowed && environment_allows && detail::native::is_available();
}

}  // namespace spool
