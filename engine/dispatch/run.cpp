// Running one operator on concrete tensors.
#include "dispatch/interpreter.hpp"
#include "dispatch/provenance.hpp"
#include "dispatch/run_on_device.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

Var make_view_output(const Call& call, const Type& type) {
  const Tensor& source = tensor_of(call[0]);
  if (auto layout = call.op.execution.view(call, type.shape)) {
    const bool same = layout->offset == 0 && type.shape == source.shape() && layout->strides == source.strides();
    return same ? source : make_view(source, type.shape, std::move(*layout));
  }
  Vars inputs = call.from(0);
  inputs[0] = source.clone();
  return make_view_output({call.op, inputs, call.attrs}, type);
}

bool needs_copy(const Call& call, std::size_t i) {
  return !header(tensor_of(call[i])).contiguous && !call.op.execution.strided.has(i) && !call.op.shape_only.has(i);
}

void run_kernel(const Call& call, const Types& types, Var* outputs) {
  SmallVector<void*, 8> addresses;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (needs_copy(call, i)) {
      Vars inputs = call.from(0);
      for (; i < call.size(); ++i) {
        if (needs_copy(call, i)) inputs[i] = tensor_of(call[i]).clone();
      }
      return run_kernel({call.op, inputs, call.attrs, call.outputs}, types, outputs);
    }
    addresses.push_back(elements<void>(tensor_of(call[i])));
  }
  bool empty = true;
  for (std::size_t j = 0; j < call.outputs; ++j) {
    outputs[j] = allocate(types[j].dtype, types[j].shape);
    addresses.push_back(elements<void>(tensor_of(outputs[j])));
    empty = empty && header(tensor_of(outputs[j])).size == 0;
  }
  if (empty) return;
  const Kernel kernel = call.op.execution.bind(call, types);
  const Buffer scratch(kernel.scratch);
  if (const Fault fault = kernel.run({addresses.data(), addresses.data() + call.size(), scratch.data()})) {
    call.fail_because(describe(fault));
  }
}

SPOOL_ALWAYS_INLINE inline void run_by_hooks(const Call& call, Var* outputs) {
  const OpDef& op = call.op;
  if (op.execution.evaluate && op.execution.evaluate(call, outputs)) return;
  check_types(call);
  const Types types = op.infer(call);
  if (op.execution.view) {
    outputs[0] = make_view_output(call, types[0]);
  } else {
    run_kernel(call, types, outputs);
  }
}

}  // namespace

void run(const Call& call, Var* outputs) {
  bool on_host = context.device.is_cpu();
  for (std::size_t i = 0; i < call.size(); ++i) {
    const Header& own = header(tensor_of(call[i]));
    call.require(own.data || call.op.shape_only.has(i), "input {} {}", i, kEscapedValue);
    on_host = on_host && (own.device.is_cpu() || call.op.shape_only.has(i));
  }
  if (call.op.runs_lowered(call)) {
    apply_lowered(call, outputs);
  } else {
    on_host ? run_by_hooks(call, outputs) : run_with_devices(call, outputs);
    if (call.op.execution.view && (header(tensor_of(call[0])).is_parameter || extras(tensor_of(call[0]))))
      record_view(call, *outputs);
  }
  if (others_are_recording()) mark_results(call, outputs);
}

void run_in_place(const Call& call, Var* outputs) { run_by_hooks(call, outputs); }

}  // namespace spool::detail
