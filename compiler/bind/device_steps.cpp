#include "bind/device_steps.hpp"

#include <cstring>

#include "device/accelerator.hpp"
#include "lower/fused_loop.hpp"
#include "lower/node.hpp"
#include "passes/fused_operators.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

// A kernel takes an address for each value that its group reads or writes, and has room for only so many.
constexpr std::size_t kMaxDeviceScalarNodes = 256;

// The CPU's kernel, on copies. A view is copied as the range from its lowest element to its highest.
void bind_on_host(Device device, const Call& call, const Types& outputs, Step& step) {
  std::vector<std::size_t> read, written;
  std::vector<std::int64_t> first_elements;
  for (std::size_t i = 0; i < call.size(); ++i) {
    const bool unread = call.op.shape_only.has(i) || product(call.shape(i)) == 0;
    const OffsetRange range = unread ? OffsetRange() : offset_range(call.shape(i), call.strides(i));
    const auto width = static_cast<std::int64_t>(size_of(call.dtype(i)));
    read.push_back((range.end - range.begin) * width);
    first_elements.push_back(-range.begin * width);
    step.inputs[i].offset -= first_elements.back();
  }
  for (const Type& type : outputs) written.push_back(product(type.shape) * size_of(type.dtype));

  Kernel kernel = call.op.execution.bind(call, outputs);
  const std::size_t table_bytes = align_up(call.size() * sizeof(void*));
  const auto run = [inner = std::move(kernel.run), first_elements, table_bytes,
                    origin = step.origin](const Buffers& buffers) {
    void** inputs = buffers.temporary<void*>();
    for (std::size_t i = 0; i < first_elements.size(); ++i)
      inputs[i] = static_cast<std::byte*>(buffers.inputs[i]) + first_elements[i];
    Fault fault = inner({inputs, buffers.outputs, buffers.scratch + table_bytes});
    if (fault && !fault.origin) fault.origin = origin.get();
    return fault;
  };
  step.kernel = accelerator(device).on_host({run, table_bytes + kernel.scratch}, std::move(read), std::move(written));
  step.on_host = true;
  notice_host_fallback(call.op.name, device);
}

std::optional<Kernel> bind_emitted(Accelerator& target, const Call& call, const Types& outputs) {
  if (!call.op.execution.emit) return std::nullopt;
  ir::Builder code({.widens = true});
  emit_on_arguments(code, call, outputs);
  return target.bind_grid(std::move(code).finish(call.op.name));
}

}  // namespace

Schedule schedule_for_device(GraphData specialized, Device device) {
  return make_schedule(std::move(specialized), {accelerator(device).fuses_reductions(), kMaxDeviceScalarNodes});
}

// Only fused steps and copies say that they cannot fail, and a fault stops both. So no other step, such as a call of a
// vendor's library, is ever given a parameter to write.
Step fuse_on_device(Device device, const Schedule& schedule, const Group& group) {
  LoweredLoop lowered = lower_loop(schedule, group);
  lowered.step.kernel = product(group.shape) > 0 ? accelerator(device).fuse(lowered.loop) : no_work();
  return std::move(lowered.step);
}

void bind_on_device(Device device, const Call& call, const Types& outputs, Step& step) {
  Accelerator& target = accelerator(device);
  std::optional<Kernel> kernel =
      &call.op == &copy_operator()
          ? target.bind_copy(call.dtype(), call.shape(), call.strides(), contiguous_strides(call.shape()))
          : target.bind(call, outputs);
  if (!kernel) kernel = bind_emitted(target, call, outputs);
  if (!kernel) return bind_on_host(device, call, outputs, step);
  step.kernel = std::move(*kernel);
}

Kernel bind_plain_copy(Device device, const Tensor& type) {
  if (type.size() == 0) return no_work();
  if (!device.is_cpu()) return accelerator(device).bind_copy(type.dtype(), {type.size()}, {1}, {1});
  return {[bytes = byte_size(type)](const Buffers& buffers) {
    std::memcpy(buffers.outputs[0], buffers.inputs[0], bytes);
    return Fault();
  }};
}

}  // namespace spool::detail
