#include "pointwise/family.hpp"

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "cpu/dispatch.hpp"
#include "cpu/tile_program.hpp"
#include "dispatch/interpreter.hpp"
#include "dispatch/placement.hpp"
#include "pointwise/formulas.hpp"
#include "runtime/buffer_pool.hpp"

namespace spool::detail {
namespace {

using Inputs = SmallVector<const Header*, 4>;

// Above this, a loop is worth splitting over threads.
constexpr std::int64_t kMaxDirectLoopLength = 32768;

Kernel bind_loop(Loop loop, const Inputs& inputs, const Type& output, Fault fault) {
  TileProgram program(output.shape);
  SmallVector<TileProgram::Slot, 4> slots;
  for (const Header* input : inputs)
    slots.push_back(program.load(slots.size(), input->dtype, input->shape, input->strides));
  program.store(program.compute(loop, slots, output.dtype, fault), 0);
  return std::move(program).finish();
}

// The common case, in which each input is a single element or contiguous in the output's shape. Gives that input.
const Header* direct_shape(const Inputs& inputs, unsigned& repeated) {
  const Header* widest = inputs[0];
  for (const Header* input : inputs) {
    if (input->shape.size() > widest->shape.size()) widest = input;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->size == 1) {
      repeated |= 1U << i;
    } else if (!inputs[i]->contiguous || inputs[i]->shape != widest->shape) {
      return nullptr;
    }
  }
  return widest->size > 0 && widest->size <= kMaxDirectLoopLength ? widest : nullptr;
}

SmallVector<void*, 4> addresses_of(const Inputs& inputs) {
  SmallVector<void*, 4> addresses;
  for (const Header* input : inputs) addresses.push_back(input->data);
  return addresses;
}

Inputs headers_of(std::span<const Var> vars) {
  Inputs headers;
  for (const Var& var : vars) headers.push_back(&header(tensor_of(var)));
  return headers;
}

// Skips inference and binding, which would cost more than a small loop.
bool evaluate_directly(const Call& call, Var* outputs) {
  const Pointwise& pointwise = *call.op.pointwise;
  const Inputs inputs = headers_of(call.inputs);
  unsigned repeated = 0;
  const Header* like = direct_shape(inputs, repeated);
  if (!like || pointwise.choose_loop || (inputs.size() == 3 && inputs[0]->dtype != boolean)) return false;
  check_types(call);
  Tensor result = allocate(pointwise.compares ? boolean : inputs.back()->dtype, like->shape);
  if (!pointwise_loop(call)(addresses_of(inputs).data(), elements<void>(result), like->size, repeated)) {
    call.fail_because(pointwise.fault);
  }
  outputs[0] = std::move(result);
  return true;
}

// One pass for what the slope's operators would do in several. The cotangent has the output's shape.
Var vjp_in_one_pass(Loop loop, const Backward& call) {
  Inputs inputs = headers_of(call.cotangents);
  const auto read = [&](std::span<const Var> vars) {
    for (const Var& var : vars) inputs.push_back(&header(tensor_of(var)));
  };
  if (call.op.derivative.saves_inputs.has(0)) read(call.inputs);
  if (call.op.derivative.saves_outputs) read(call.results);
  Tensor result = allocate(inputs[0]->dtype, inputs[0]->shape);
  void* output = elements<void>(result);
  if (unsigned repeated = 0; direct_shape(inputs, repeated)) {
    loop(addresses_of(inputs).data(), output, result.size(), repeated);
  } else {
    const Kernel kernel = bind_loop(loop, inputs, {result.dtype(), result.shape()}, {});
    const Buffer scratch(kernel.scratch);
    kernel.run({addresses_of(inputs).data(), &output, scratch.data()});
  }
  return result;
}

Var input_vjp(const Backward& call, std::size_t i) {
  const Pointwise& pointwise = *call.op.pointwise;
  if (!pointwise.vjps[i]) return {};
  const bool runs_now = !context.top && !is_abstract(tensor_of(call.cotangent()));
  const bool on_host = device_of(call.cotangent()).is_cpu() && device_of(call.result()).is_cpu();
  if (runs_now && on_host && pointwise.vector_index >= 0) {
    if (const Loop loop = element_kernels(call.dtype(i)).vjps[pointwise.vector_index][i])
      return vjp_in_one_pass(loop, call);
  }
  return pointwise.vjps[i](call.cotangent(), call.inputs, call.result());
}

Types infer_pointwise(const Call& call) {
  if (call.op.inputs.min == 3) call.require(call.dtype(0) == boolean, "the condition is {}, not bool", call.dtype(0));
  return {{call.op.pointwise->compares ? boolean : call.dtype(call.size() - 1), broadcast_inputs(call)}};
}

}  // namespace

Loop pointwise_loop(const Call& call) {
  const Pointwise& pointwise = *call.op.pointwise;
  if (pointwise.choose_loop) return pointwise.choose_loop(call);
  const DType dtype = call.dtype(call.size() - 1);
  const bool has_vector_loop = pointwise.vector_index >= 0 && is_float(dtype);
  return has_vector_loop ? element_kernels(dtype).values[pointwise.vector_index] : pointwise.loops[index_of(dtype)];
}

void jvp_from_slopes(const Call& call, std::span<const Var> tangents, Var* outputs, Var* output_tangents) {
  apply(call, outputs);
  if (!is_float(outputs->dtype())) return;
  Var total;
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!tangents[i].defined()) continue;
    const Var tangent = expand_like(tangents[i], *outputs);
    SmallVector<bool, 8> wanted(call.size());
    SmallVector<Var, 3> terms(call.size());
    wanted[i] = true;
    call.op.derivative.vjp({call, {outputs, 1}, {&tangent, 1}, wanted}, terms);
    if (terms[i].defined()) total = total.defined() ? total + terms[i] : terms[i];
  }
  *output_tangents = total;
}

OpDef pointwise_operator(OpDef definition, const Pointwise& pointwise) {
  definition.pointwise = &pointwise;
  if (definition.signature.empty()) definition.signature = definition.inputs.min == 1 ? "x" : "a, b";
  if (!definition.infer) definition.infer = infer_pointwise;
  definition.execution.evaluate = evaluate_directly;
  definition.execution.bind = [](const Call& call, const Types& outputs) {
    return bind_loop(pointwise_loop(call), headers_of(call.inputs), outputs[0], {call.op.pointwise->fault});
  };
  definition.execution.emit = emit_pointwise;
  definition.execution.strided = InputSet::all();
  if (std::any_of(std::begin(pointwise.vjps), std::end(pointwise.vjps), std::identity())) {
    definition.derivative.vjp = each_input(input_vjp);
    if (!definition.derivative.jvp) definition.derivative.jvp = jvp_from_slopes;
  } else if (!definition.derivative.vjp) {
    definition.derivative.kind = Derivative::none;
  }
  definition.batch = batch_by_broadcasting;
  definition.structure = {.batches_well = true, .axes = axes_by_broadcasting};
  return definition;
}

}  // namespace spool::detail
