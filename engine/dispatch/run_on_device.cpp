// Runs one operator on a device, or on the host if the device has no kernel for it.
#include "dispatch/run_on_device.hpp"

#include "device/accelerator.hpp"
#include "dispatch/inference.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {
namespace {

using PlacedInputs = SmallVector<Var, 4>;

bool is_data(const Call& call, std::size_t i) { return !call.op.shape_only.has(i) && !call.op.shape_values.has(i); }

bool has_data_on_device(const Call& call) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (is_data(call, i) && !device_of(call[i]).is_cpu()) return true;
  }
  return false;
}

bool has_more_elements_than(const Types& types, std::int64_t count) {
  return std::any_of(types.begin(), types.end(), [&](const Type& type) { return checked_size(type.shape) > count; });
}

PlacedInputs with_shape_values_on_host(const Call& call) {
  PlacedInputs inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Tensor& tensor = tensor_of(call[i]);
    inputs.push_back(call.op.shape_values.has(i) ? to_device(tensor, Device()) : tensor);
  }
  return inputs;
}

PlacedInputs with_data_on(const Call& call, Device device) {
  PlacedInputs inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Tensor tensor = is_data(call, i) ? to_device(tensor_of(call[i]), device) : tensor_of(call[i]);
    inputs.push_back(is_data(call, i) && !call.op.execution.view && !call.op.execution.strided.has(i)
                         ? tensor.contiguous()
                         : tensor);
  }
  return inputs;
}

// Counters, flags and sizes stay on the host. Control flow and inference read them, and reading from a device would
// wait for its queue.
Var to_device_unless_small_integers(const Var& value, Device device) {
  const Tensor& tensor = tensor_of(value);
  const bool stays = !is_float(tensor.dtype()) && tensor.rank() <= 1 && tensor.size() <= kMaxKnownElements;
  return stays ? tensor : to_device(tensor, device);
}

// Inputs are uploaded once, and not at each step of a loop.
void run_subgraphs(const Call& call, Device device, Var* outputs) {
  PlacedInputs inputs;
  for (const Var& input : call.inputs) inputs.push_back(to_device_unless_small_integers(input, device));
  const DeviceScope ambient(device);
  call.op.execution.evaluate({call.op, inputs, call.attrs, call.outputs}, outputs);
  for (Var& output : std::span(outputs, call.outputs)) output = to_device_unless_small_integers(output, device);
}

// False if the device has no kernel for the call.
bool launch(const Call& given, const Types& types, Device device, Var* outputs) {
  const PlacedInputs inputs = with_data_on(given, device);
  const Call call{given.op, inputs, given.attrs, given.outputs};
  const bool empty = !has_more_elements_than(types, 0);
  const std::optional<Kernel> kernel = empty ? std::nullopt : accelerator(device).bind(call, types);
  if (!empty && !kernel) return false;

  SmallVector<void*, 8> addresses;
  for (std::size_t i = 0; i < call.size(); ++i)
    addresses.push_back(is_data(call, i) ? elements<void>(tensor_of(call[i])) : nullptr);
  for (std::size_t j = 0; j < call.outputs; ++j) {
    outputs[j] = allocate(types[j].dtype, types[j].shape, device);
    addresses.push_back(elements<void>(tensor_of(outputs[j])));
  }
  if (!kernel) return true;
  std::optional<DeviceBuffer> scratch;
  if (kernel->scratch > 0) scratch.emplace(device, kernel->scratch);
  const Buffers buffers{addresses.data(), addresses.data() + call.size(), scratch ? scratch->data() : nullptr};
  if (const Fault fault = kernel->run(buffers)) call.fail_because(describe(fault));
  return true;
}

void fall_back(const Call& call, Device device, Var* outputs) {
  notice_host_fallback(call.op.name, device);
  const PlacedInputs inputs = with_data_on(call, Device());
  run_in_place({call.op, inputs, call.attrs, call.outputs}, outputs);
  for (Var& output : std::span(outputs, call.outputs)) output = to_device(tensor_of(output), device);
}

}  // namespace

void run_with_devices(const Call& given, Var* outputs) {
  const OpDef& op = given.op;
  const Device device = device_for(given);
  if (op.has_subgraphs()) return run_subgraphs(given, device, outputs);
  if (!op.execution.bind && !op.execution.view) return run_in_place(given, outputs);

  const PlacedInputs inputs = with_shape_values_on_host(given);
  const Call call{op, inputs, given.attrs, given.outputs};
  check_types(call);
  const Types types = op.infer(call);
  const bool stays_on_host = !has_data_on_device(call) && !has_more_elements_than(types, kMaxKnownElements);
  // An operator with no data inputs, such as Range, still runs on a device if its shape inputs are there.
  if (stays_on_host && first_device(given.inputs).is_cpu()) return run_in_place(call, outputs);
  if (op.execution.view) {
    // A view of a host tensor stays on the host. If the view needs a copy anyway, that is made on the device.
    if (op.execution.view(call, types[0].shape) || stays_on_host) return run_in_place(call, outputs);
    const PlacedInputs uploaded = with_data_on(call, device);
    return run_in_place({op, uploaded, call.attrs}, outputs);
  }
  if (!launch(call, types, device, outputs)) fall_back(call, device, outputs);
}

}  // namespace spool::detail
