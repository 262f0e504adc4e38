#include <spool/plan.hpp>

#include "handles.hpp"

using namespace spool;
using namespace spool::capi;

struct spool_plan : Handle<spool_plan> {
  static constexpr char kKind[] = "spool_plan";
  explicit spool_plan(Plan plan)
      : value(std::move(plan)), signature(value.inputs(), value.outputs(), value.parameters()) {}

  Plan value;
  Signature signature;
};

struct spool_workspace : Handle<spool_workspace> {
  static constexpr char kKind[] = "spool_workspace";
  spool_workspace(Plan compiled, Workspace memory) : plan(std::move(compiled)), value(std::move(memory)) {
    arguments.reserve(plan.inputs().size() + plan.outputs().size());
  }

  Plan plan;
  Workspace value;
  /// The inputs and then the outputs of the current run. The capacity is reserved in advance, so that a run does not
  /// allocate.
  std::vector<Tensor> arguments;
};

namespace {

Shape fixed_shape(const Port& port) {
  Shape shape;
  for (const Size& size : port.shape) shape.push_back(size.fixed());
  return shape;
}

bool fits_port(const Tensor& tensor, const Port& port) {
  return tensor.dtype() == port.dtype &&
         std::equal(port.shape.begin(), port.shape.end(), tensor.shape().begin(), tensor.shape().end(),
                    [](const Size& planned, std::int64_t given) { return planned.fixed() == given; });
}

// Holds the arguments of one run, and clears them afterwards so that the workspace does not keep them alive.
class RunArguments {
 public:
  explicit RunArguments(std::vector<Tensor>& room) : tensors_(room) {}
  RunArguments(const RunArguments&) = delete;
  RunArguments& operator=(const RunArguments&) = delete;
  ~RunArguments() { tensors_.clear(); }

  // Plan::run checks these too, but its messages cannot allocate, and so cannot name a port or a shape.
  std::span<Tensor> add(std::span<spool_tensor* const> given, const std::vector<Port>& ports, const char* name) {
    if (given.size() != ports.size()) {
      invalid("the length of " + std::string(name) + " must be " + std::to_string(ports.size()) + ", but is " +
              std::to_string(given.size()));
    }
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const Tensor& tensor = tensors_.emplace_back(handle_at(given[i], "an input or output").value);
      if (fits_port(tensor, ports[i])) continue;
      throw Error(std::string(name) + '[' + std::to_string(i) + "], \"" + ports[i].name + "\", must be " +
                  describe_type(ports[i].dtype, fixed_shape(ports[i])) + ", but is " +
                  describe_type(tensor.dtype(), tensor.shape()));
    }
    return std::span(tensors_).last(ports.size());
  }

 private:
  std::vector<Tensor>& tensors_;
};

}  // namespace

spool_status spool_compile(const spool_graph* graph, const char* const* size_names, const int64_t* sizes, int64_t count,
                           spool_plan** out) {
  return make_handle(__func__, out, [&] {
    const std::vector<std::string> names = strings_at(size_names, count, "size_names");
    const auto numbers = array_at(sizes, count, "sizes");
    std::map<std::string, std::int64_t> by_name;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (numbers[i] < 0) invalid("the size \"" + names[i] + "\" is " + std::to_string(numbers[i]));
      if (!by_name.emplace(names[i], numbers[i]).second) invalid("the size \"" + names[i] + "\" is given twice");
    }
    return spool_plan(compile(handle_at(graph, "graph").value, by_name));
  });
}

spool_status spool_compile_for(const spool_graph* graph, spool_tensor* const* examples, int64_t count,
                               spool_plan** out) {
  return make_handle(__func__, out, [&] {
    std::vector<Tensor> tensors;
    for (const spool_tensor* example : array_at(examples, count, "examples")) {
      tensors.push_back(handle_at(example, "an item of examples").value);
    }
    return spool_plan(compile_for(handle_at(graph, "graph").value, tensors));
  });
}

void spool_plan_free(spool_plan* plan) { free_handle(__func__, plan); }

spool_status spool_plan_port_count(const spool_plan* plan, spool_port_kind kind, int64_t* count) {
  return guarded(__func__,
                 [&] { required(count, "count") = std::ssize(handle_at(plan, "plan").signature.ports(kind)); });
}

spool_status spool_plan_port(const spool_plan* plan, spool_port_kind kind, int64_t index, const spool_port** port) {
  return guarded(__func__,
                 [&] { required(port, "port") = &item_at(handle_at(plan, "plan").signature.ports(kind), index); });
}

spool_status spool_plan_workspace_bytes(const spool_plan* plan, int64_t* bytes) {
  return guarded(__func__, [&] {
    required(bytes, "bytes") = static_cast<std::int64_t>(handle_at(plan, "plan").value.workspace_bytes());
  });
}

spool_status spool_workspace_create(const spool_plan* plan, spool_workspace** out) {
  return make_handle(__func__, out, [&] {
    const Plan& compiled = handle_at(plan, "plan").value;
    return spool_workspace(compiled, Workspace(compiled));
  });
}

spool_status spool_workspace_wrap(const spool_plan* plan, void* memory, int64_t bytes, spool_workspace** out) {
  return make_handle(__func__, out, [&] {
    const Plan& compiled = handle_at(plan, "plan").value;
    return spool_workspace(compiled, Workspace(compiled, array_at(static_cast<std::byte*>(memory), bytes, "memory")));
  });
}

void spool_workspace_free(spool_workspace* workspace) { free_handle(__func__, workspace); }

spool_status spool_run(spool_workspace* workspace, spool_tensor* const* inputs, int64_t input_count,
                       spool_tensor* const* outputs, int64_t output_count) {
  return guarded(__func__, [&] {
    spool_workspace& own = handle_at(workspace, "workspace");
    RunArguments arguments(own.arguments);
    const auto read = arguments.add(array_at(inputs, input_count, "inputs"), own.plan.inputs(), "inputs");
    const auto written = arguments.add(array_at(outputs, output_count, "outputs"), own.plan.outputs(), "outputs");
    if (const Status status = own.plan.run(own.value, read, written); !status.ok()) throw Error(status.message());
  });
}
