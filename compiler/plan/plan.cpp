// Replaying a plan. A workspace holds the addresses of the arguments, and then the routine's scratch.
#include <chrono>

#include "plan/program.hpp"
#include "runtime/allocation.hpp"

namespace spool {

using namespace detail;

namespace {

std::size_t table_bytes(const Program& program) {
  return align_up((program.types.size() + program.outputs.size()) * sizeof(void*));
}

bool fits(const Tensor& tensor, DType dtype, const Shape& shape) noexcept {
  return tensor.defined() && header(tensor).dtype == dtype && header(tensor).contiguous &&
         header(tensor).shape == shape;
}

bool overlaps(const Tensor& tensor, std::span<const Tensor> others) noexcept {
  const std::byte* begin = header(tensor).data;
  const std::byte* end = begin + byte_size(tensor);
  return std::any_of(others.begin(), others.end(), [&](const Tensor& other) {
    return &other != &tensor && begin != end && byte_size(other) != 0 &&
           std::less()(begin, header(other).data + byte_size(other)) && std::less()(header(other).data, end);
  });
}

struct Arguments {
  std::span<const Tensor> inputs, outputs, parameters;

  bool overlap_with(const Tensor& written) const noexcept {
    return overlaps(written, inputs) || overlaps(written, outputs) || overlaps(written, parameters);
  }
};

Fault check(const Program& program, const Arguments& given) noexcept {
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
    any_borrowed |= is_borrowed(i < inputs ? given.inputs[i] : given.parameters[i - inputs]);
  }
  for (std::int64_t j = 0; j < outputs; ++j) {
    const Type& type = program.routine->outputs()[j];
    if (!fits(given.outputs[j], type.dtype, type.shape))
      return {"output {} is not a contiguous tensor of the planned type and shape", j};
    if (header(given.outputs[j]).holding == Holding::read_only) return {"output {} is read-only", j};
    any_borrowed |= is_borrowed(given.outputs[j]);
  }
  for (std::int64_t j = 0; j < outputs; ++j) {
    const bool same_span =
        !given.inputs.empty() && &given.outputs[j] >= given.inputs.data() && &given.outputs[j] <= &given.inputs.back();
    // A tensor that nothing else refers to needs no search, but a borrowed one could lie anywhere.
    const bool alone = !any_borrowed && is_only_handle(given.outputs[j]);
    if (same_span || (!alone && given.overlap_with(given.outputs[j])))
      return {"output {} overlaps another argument", j};
  }
  for (const std::size_t position : program.updated) {
    const std::int64_t index = static_cast<std::int64_t>(position) - inputs;
    if (header(given.parameters[index]).holding == Holding::read_only)
      return {"parameter {} is updated, and is read-only", index};
    if (any_borrowed && overlaps(given.parameters[index], given.parameters))
      return {"parameter {} is updated, and overlaps another", index};
    if (overlaps(given.parameters[index], given.inputs))
      return {"parameter {} is updated, and overlaps an input", index};
  }
  if (const auto changed = program.changed_shape_input(given.inputs)) {
    return {"input {} decides a shape, and differs from the value that the plan was compiled for",
            static_cast<std::int64_t>(*changed)};
  }
  return {};
}

Buffers bind(const Program& program, std::byte* memory, const Arguments& given) noexcept {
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

}  // namespace

std::int64_t Status::node() const noexcept { return origin_ ? origin_->node : -1; }

std::string Status::message() const {
  if (ok()) return "ok";
  const std::string reason = describe(Fault{pattern_, numbers_[0], numbers_[1]});
  return origin_ ? text("{}: {}", describe(*origin_), reason) : reason;
}

const std::vector<Port>& Plan::inputs() const { return program_->inputs; }
const std::vector<Port>& Plan::outputs() const { return program_->outputs; }
const std::vector<Port>& Plan::parameters() const { return program_->parameters; }

std::size_t Plan::workspace_bytes() const {
  return table_bytes(*program_) + program_->routine->scratch() + kAlignment - 1;
}

std::vector<Tensor> Plan::make_outputs() const {
  std::vector<Tensor> tensors;
  for (const Type& type : program_->routine->outputs()) tensors.push_back(zeros(type.shape, type.dtype));
  return tensors;
}

Status Plan::run(Workspace& workspace, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                 std::span<const Tensor> parameters) const noexcept {
  const Program& program = *program_;
  const Arguments given{inputs, outputs, parameters.empty() ? std::span(program.weights) : parameters};
  const std::span<std::byte> memory = PlanAccess::memory(workspace);
  if (memory.size() < workspace_bytes()) {
    return PlanAccess::status({"the workspace has {} bytes, but the plan needs {}", std::ssize(memory),
                               static_cast<std::int64_t>(workspace_bytes())});
  }
  if (const Fault fault = check(program, given)) return PlanAccess::status(fault);
  for (const Tensor& output : outputs) mark_written(output);
  for (const std::size_t position : program.updated) mark_written(given.parameters[position - inputs.size()]);
  return PlanAccess::status(program.routine->run(bind(program, aligned(memory).data(), given)));
}

std::string Plan::describe() const {
  return text("steps: {}, workspace: {} bytes\n{}", program_->routine->steps(), workspace_bytes(),
              program_->routine->describe());
}

std::vector<Plan::StepTime> Plan::profile(std::span<const Tensor> inputs, int runs) const {
  const Routine& routine = *program_->routine;
  Workspace workspace(*this);
  std::vector<Tensor> outputs = make_outputs(), parameters;
  for (const Tensor& weight : program_->weights) parameters.push_back(weight.clone());
  if (const Status status = run(workspace, inputs, outputs, parameters); !status.ok()) throw Error(status.message());

  const Buffers buffers = bind(*program_, aligned(PlanAccess::memory(workspace)).data(), {inputs, outputs, parameters});
  std::vector<std::vector<double>> samples(routine.steps());
  for (int repeat = 0; repeat < std::max(runs, 1); ++repeat) {
    for (std::size_t s = 0; s < routine.steps(); ++s) {
      const auto start = std::chrono::steady_clock::now();
      const Fault fault = routine.run(buffers, s, s + 1);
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

Workspace::Workspace(const Plan& plan)
    : owned_(static_cast<std::byte*>(allocate_array(plan.workspace_bytes(), "a workspace"))),
      memory_(owned_.get(), plan.workspace_bytes()) {
  std::fill(memory_.begin(), memory_.end(), std::byte());
}

Workspace::Workspace(const Plan& plan, std::span<std::byte> memory) : memory_(memory) {
  if (memory.size() < plan.workspace_bytes())
    fail("the workspace has {} bytes, but the plan needs {}", memory.size(), plan.workspace_bytes());
}

}  // namespace spool
