// Replaying a plan. On the CPU, a workspace holds the addresses of the arguments, and then the routine's scratch.
#include <chrono>
#include <set>

#include "dispatch/parameters.hpp"
#include "dispatch/placement.hpp"
#include "plan/device_workspace.hpp"
#include "runtime/allocation.hpp"

namespace spool {

using namespace detail;

namespace {

std::size_t table_bytes(const Program& program) {
  return align_up((program.types.size() + program.outputs.size()) * sizeof(void*));
}

SPOOL_ALWAYS_INLINE inline bool fits(const Tensor& tensor, DType dtype, const Shape& shape) noexcept {
  return tensor.defined() && header(tensor).dtype == dtype && header(tensor).contiguous &&
         header(tensor).shape == shape;
}

SPOOL_ALWAYS_INLINE inline bool overlaps(const Tensor& tensor, std::span<const Tensor> others,
                                         const Tensor* allowed = nullptr) noexcept {
  const std::byte* begin = header(tensor).data;
  const std::byte* end = begin + byte_size(tensor);
  for (const Tensor& other : others) {
    const std::byte* other_begin = header(other).data;
    if (&other == &tensor || &other == allowed || !std::less()(other_begin, end)) continue;
    if (std::less()(begin, other_begin + byte_size(other)) && begin != end && byte_size(other) != 0) return true;
  }
  return false;
}

// An output may be the very input that the plan updates in place.
bool output_overlaps(const Program& program, const PlanArguments& given, std::size_t j) noexcept {
  const Tensor& written = given.outputs[j];
  const std::size_t i = program.routine->overwritten_input(j).value_or(given.inputs.size());
  const bool is_same = i < given.inputs.size() && header(given.inputs[i]).data == header(written).data;
  return overlaps(written, given.inputs, is_same ? &given.inputs[i] : nullptr) || overlaps(written, given.outputs) ||
         overlaps(written, given.parameters);
}

// The patterns for an argument that is not on the plan's device.
struct Misplaced {
  const char *on_gpu, *on_cpu, *on_other_gpu;

  Fault fault(std::int64_t index, Device its, Device plans) const noexcept {
    if (plans.is_cpu()) return {on_gpu, index, its.index()};
    return {its.is_cpu() ? on_cpu : on_other_gpu, index, plans.index()};
  }
};
constexpr Misplaced kMisplacedInput{"input {} is on cuda:{}, but the plan runs on cpu: move it with to()",
                                    "input {} is on cpu, but the plan runs on cuda:{}: move it with to()",
                                    "input {} is on another GPU, but the plan runs on cuda:{}: move it with to()"};
constexpr Misplaced kMisplacedParameter{
    "parameter {} is on cuda:{}, but the plan runs on cpu: move it with to()",
    "parameter {} is on cpu, but the plan runs on cuda:{}: move it with to()",
    "parameter {} is on another GPU, but the plan runs on cuda:{}: move it with to()"};
constexpr Misplaced kMisplacedOutput{"output {} is on cuda:{}, but the plan runs on cpu: use make_outputs()",
                                     "output {} is on cpu, but the plan runs on cuda:{}: use make_outputs()",
                                     "output {} is on another GPU, but the plan runs on cuda:{}: use make_outputs()"};

bool may_be_read(const Tensor& tensor, Device device) noexcept {
  return header(tensor).device == device || (header(tensor).device.is_cpu() && is_uploaded_implicitly(tensor));
}

Fault check(const Program& program, const PlanArguments& given) {
  const auto inputs = std::ssize(program.inputs), outputs = std::ssize(program.outputs),
             parameters = std::ssize(program.parameters);
  if (std::ssize(given.inputs) != inputs)
    return {"the plan takes {} inputs, but got {}", inputs, std::ssize(given.inputs)};
  if (std::ssize(given.outputs) != outputs)
    return {"the plan has {} outputs, but got {}", outputs, std::ssize(given.outputs)};
  if (std::ssize(given.parameters) != parameters)
    return {"the plan has {} parameters, but got {}", parameters, std::ssize(given.parameters)};
  bool any_borrowed = false;
  for (std::int64_t i = 0; i < inputs + parameters; ++i) {
    const Header& type = header(program.types[i]);
    if (i < inputs && !fits(given.inputs[i], type.dtype, type.shape))
      return {"input {} is not a contiguous tensor of the planned type and shape", i};
    if (i >= inputs && !fits(given.parameters[i - inputs], type.dtype, type.shape))
      return {"parameter {} is not a contiguous tensor of the planned type and shape", i - inputs};
    const Tensor& tensor = i < inputs ? given.inputs[i] : given.parameters[i - inputs];
    if (!may_be_read(tensor, program.device)) {
      return i < inputs ? kMisplacedInput.fault(i, header(tensor).device, program.device)
                        : kMisplacedParameter.fault(i - inputs, header(tensor).device, program.device);
    }
    any_borrowed |= is_borrowed(tensor);
  }
  for (std::int64_t j = 0; j < outputs; ++j) {
    const Type& type = program.routine->outputs()[j];
    if (!fits(given.outputs[j], type.dtype, type.shape))
      return {"output {} is not a contiguous tensor of the planned type and shape", j};
    if (const Device device = header(given.outputs[j]).device; device != program.device)
      return kMisplacedOutput.fault(j, device, program.device);
    if (header(given.outputs[j]).ownership == Ownership::read_only) return {"output {} is read-only", j};
    any_borrowed |= is_borrowed(given.outputs[j]);
  }
  for (std::int64_t j = 0; j < outputs; ++j) {
    const bool same_span =
        !given.inputs.empty() && &given.outputs[j] >= given.inputs.data() && &given.outputs[j] <= &given.inputs.back();
    // A tensor that nothing else refers to needs no search, but a borrowed one could lie anywhere.
    const bool alone = !any_borrowed && is_only_handle(given.outputs[j]);
    if (same_span || (!alone && output_overlaps(program, given, j))) return {"output {} overlaps another argument", j};
  }
  for (const std::size_t position : program.updated) {
    const std::int64_t index = static_cast<std::int64_t>(position) - inputs;
    if (header(given.parameters[index]).ownership == Ownership::read_only)
      return {"parameter {} is updated, and is read-only", index};
    if (any_borrowed && overlaps(given.parameters[index], given.parameters))
      return {"parameter {} is updated, and overlaps another", index};
    if (overlaps(given.parameters[index], given.inputs))
      return {"parameter {} is updated, and overlaps an input", index};
  }
  if (!program.has_shape_inputs) return {};
  if (const auto changed = program.changed_shape_input(given.inputs)) {
    return {"input {} decides a shape, and differs from the value that the plan was compiled for",
            static_cast<std::int64_t>(*changed)};
  }
  return {};
}

Buffers bind_arguments(const Program& program, std::byte* memory, const PlanArguments& given) noexcept {
  void** table = reinterpret_cast<void**>(memory);
  void** next = table;
  for (const std::span<const Tensor> tensors : {given.inputs, given.parameters, given.outputs}) {
    for (const Tensor& tensor : tensors) *next++ = elements<void>(tensor);
  }
  return {table, table + program.types.size(), memory + table_bytes(program)};
}

std::span<std::byte> aligned(std::span<std::byte> memory) {
  return memory.subspan(-reinterpret_cast<std::uintptr_t>(memory.data()) % kAlignment);
}

Fault check_workspace(const Plan& plan, const Workspace& workspace) noexcept {
  const DeviceWorkspace* on_device = PlanAccess::on_device(workspace);
  if ((on_device ? on_device->device() : Device()) != plan.device())
    return {"the workspace was made for a plan on another device"};
  const std::size_t bytes = on_device ? on_device->bytes() : PlanAccess::memory(workspace).size();
  if (bytes >= plan.workspace_bytes()) return {};
  return {"the workspace has {} bytes, but the plan needs {}", static_cast<std::int64_t>(bytes),
          static_cast<std::int64_t>(plan.workspace_bytes())};
}

// A Status holds no memory, so the few texts with which a device fails are kept for good.
Fault lasting_fault(std::string_view message) noexcept {
  static std::mutex mutex;
  try {
    static auto* const patterns = new std::set<std::string>();
    const std::lock_guard lock(mutex);
    return {patterns->insert(as_pattern(message)).first->c_str()};
  } catch (const std::bad_alloc&) {
    return {"out of memory"};
  }
}

// Each of the routine's steps, to be run alone. On a device that includes a launch and a wait.
std::vector<std::function<Fault()>> single_steps(const Program& program, const Buffers& buffers) {
  std::vector<std::function<Fault()>> steps;
  for (std::size_t s = 0; s < program.routine->steps(); ++s) {
    steps.emplace_back([&program, buffers, s] { return program.routine->run(buffers, s, s + 1); });
    if (program.device.is_cpu()) continue;
    const std::shared_ptr<Recording> recording = accelerator(program.device).record(steps.back(), nullptr);
    steps.back() = [recording] { return recording->replay(); };
  }
  return steps;
}

}  // namespace

Fault PlanAccess::run(const Plan& plan, Workspace& workspace, PlanArguments given) {
  const Program& program = *plan.program_;
  if (given.parameters.empty()) {
    given.parameters = program.weights;
    for (const std::size_t position : program.updated) unshare(program.weights[position - program.inputs.size()]);
  }
  if (const Fault fault = check_workspace(plan, workspace)) return fault;
  if (const Fault fault = check(program, given)) return fault;
  for (const Tensor& output : given.outputs) mark_written(output);
  for (const std::size_t position : program.updated) mark_written(given.parameters[position - given.inputs.size()]);
  if (workspace.on_device_) return workspace.on_device_->run(plan.program_, given);
  return program.routine->run(bind_arguments(program, aligned(workspace.memory_).data(), given));
}

std::int64_t Status::node() const noexcept { return origin_ ? origin_->node : -1; }

std::string Status::message() const {
  if (ok()) return "ok";
  const std::string reason = describe(Fault{pattern_, numbers_[0], numbers_[1]});
  return origin_ ? text("{}: {}", describe(*origin_), reason) : reason;
}

const std::vector<Port>& Plan::inputs() const { return program_->inputs; }
const std::vector<Port>& Plan::outputs() const { return program_->outputs; }
const std::vector<Port>& Plan::parameters() const { return program_->parameters; }

Device Plan::device() const { return program_->device; }

std::size_t Plan::workspace_bytes() const {
  if (!device().is_cpu()) return DeviceWorkspace::bytes_for(*program_);
  return table_bytes(*program_) + program_->routine->scratch() + kAlignment - 1;
}

std::vector<Tensor> Plan::make_outputs() const {
  std::vector<Tensor> tensors;
  for (const Type& type : program_->routine->outputs()) {
    tensors.push_back(device().is_cpu() ? zeros(type.shape, type.dtype)
                                        : zeros({}, type.dtype).to(device()).broadcast_to(type.shape).clone());
  }
  return tensors;
}

Status Plan::run(Workspace& workspace, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                 std::span<const Tensor> parameters) const noexcept {
  if (program_->has_fixed_parameters && !parameters.empty())
    return PlanAccess::status({"the plan's parameters are fixed, so it takes no others"});
  try {
    return PlanAccess::status(PlanAccess::run(*this, workspace, {inputs, outputs, parameters}));
  } catch (const std::exception& failure) {
    return PlanAccess::status(lasting_fault(failure.what()));
  }
}

std::string Plan::describe(Detail detail) const {
  return text("steps: {}, workspace: {} bytes{}\n{}", program_->routine->steps(), workspace_bytes(),
              device().is_cpu() ? "" : " on " + device().name(), program_->routine->describe(detail == Detail::ir));
}

std::vector<Plan::StepTime> Plan::profile(std::span<const Tensor> inputs, int runs) const {
  const Routine& routine = *program_->routine;
  Workspace workspace(*this);
  std::vector<Tensor> outputs = make_outputs(), parameters;
  for (const Tensor& weight : program_->weights) parameters.push_back(weight.clone());
  const PlanArguments given{inputs, outputs, parameters};
  if (const Fault fault = PlanAccess::run(*this, workspace, given)) throw Error(PlanAccess::status(fault).message());

  const std::vector<std::function<Fault()>> steps = single_steps(
      *program_, device().is_cpu() ? bind_arguments(*program_, aligned(PlanAccess::memory(workspace)).data(), given)
                                   : PlanAccess::on_device(workspace)->stage(*program_, given));
  std::vector<std::vector<double>> samples(routine.steps());
  for (int repeat = 0; repeat < std::max(runs, 1); ++repeat) {
    for (std::size_t s = 0; s < routine.steps(); ++s) {
      const auto start = std::chrono::steady_clock::now();
      const Fault fault = steps[s]();
      samples[s].push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
      if (fault) throw Error(PlanAccess::status(fault).message());
    }
  }
  std::vector<StepTime> times;
  for (std::vector<double>& own : samples) {
    std::sort(own.begin(), own.end());
    times.push_back({routine.label(times.size()), own[own.size() / 2]});
  }
  return times;
}

Workspace::Workspace(const Plan& plan) {
  if (!plan.device().is_cpu()) {
    on_device_ = std::make_shared<DeviceWorkspace>(PlanAccess::program(plan));
    return;
  }
  owned_.reset(static_cast<std::byte*>(allocate_array(plan.workspace_bytes(), "a workspace")));
  memory_ = {owned_.get(), plan.workspace_bytes()};
  std::fill(memory_.begin(), memory_.end(), std::byte());
}

Workspace::Workspace(const Plan& plan, std::span<std::byte> memory) : memory_(memory) {
  if (!plan.device().is_cpu())
    fail("a plan for {} cannot work in the caller's memory: use Workspace(plan)", plan.device().name());
  if (memory.size() < plan.workspace_bytes())
    fail("the workspace has {} bytes, but the plan needs {}", memory.size(), plan.workspace_bytes());
}

}  // namespace spool
