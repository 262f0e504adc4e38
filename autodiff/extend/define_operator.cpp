#include <cstring>
#include <spool/control.hpp>

#include "batch/vmap.hpp"
#include "catalogue.hpp"
#include "control/subgraphs.hpp"
#include "dispatch/inference.hpp"
#include "extend/rules.hpp"

namespace spool {

using namespace detail;

namespace {

// Counts this thread's calls of impure kernels. A composite compares the count before and after its body to learn
// whether it is impure too.
constinit thread_local std::uint64_t impure_calls = 0;

Types infer_kernel(const OperatorSpec& spec, const Call& call) {
  impure_calls += spec.pure ? 0 : 1;
  if (!spec.outputs_like) return Types(call.outputs, call.type());
  Types types;
  for (const Var& like : infer_function(spec.outputs_like, call.inputs)) types.push_back({like.dtype(), dims(like)});
  call.require(types.size() == call.outputs, "outputs_like gave {} values for {} outputs", types.size(), call.outputs);
  return types;
}

std::vector<Tensor> run_kernel(const OperatorSpec& spec, const std::vector<Tensor>& inputs, const Types& types) {
  std::vector<Tensor> outputs;
  for (const Type& type : types) outputs.push_back(zeros(type.shape, type.dtype));
  const EagerScope eagerly;
  spec.kernel(inputs, outputs);
  for (std::size_t j = 0; j < types.size(); ++j) {
    if (outputs.size() != types.size() || Type{outputs[j].dtype(), outputs[j].shape()} != types[j]) {
      fail("{}: the kernel changed the type or shape of output {}", spec.name, j);
    }
    outputs[j] = outputs[j].contiguous();
  }
  return outputs;
}

// In a plan the kernel works on copies, since it expects tensors that it may keep.
Kernel bind_kernel(const OperatorSpec& spec, const Call& call, const Types& outputs) {
  Types inputs;
  for (std::size_t i = 0; i < call.size(); ++i) inputs.push_back(call.type(i));
  return {[&spec, inputs, outputs](const Buffers& buffers) -> Fault {
    try {
      std::vector<Tensor> copies;
      for (const Type& type : inputs) {
        copies.push_back(allocate(type.dtype, type.shape));
        std::memcpy(elements<void>(copies.back()), buffers.inputs[copies.size() - 1], byte_size(copies.back()));
      }
      void* const* target = buffers.outputs;
      for (const Tensor& result : run_kernel(spec, copies, outputs))
        std::memcpy(*target++, elements<void>(result), byte_size(result));
      return {};
    } catch (const OutOfMemory&) {
      return {"out of memory in its kernel"};
    } catch (const std::bad_alloc&) {
      return {"out of memory in its kernel"};
    } catch (...) {
      return {"its kernel threw an exception, which running it eagerly will show"};
    }
  }};
}

void add_kernel(OpDef& definition, const std::shared_ptr<const OperatorSpec>& spec) {
  *definition.impure = !spec->pure;
  definition.infer = [spec](const Call& call) { return infer_kernel(*spec, call); };
  definition.execution.evaluate = [spec](const Call& call, Var* outputs) {
    std::vector<Tensor> inputs;
    for (const Var& input : call.inputs) inputs.push_back(tensor_of(input).contiguous());
    for (Tensor& result : run_kernel(*spec, inputs, infer_kernel(*spec, call))) *outputs++ = std::move(result);
    return true;
  };
  definition.execution.bind = [spec](const Call& call, const Types& outputs) {
    return bind_kernel(*spec, call, outputs);
  };
  // Nothing is known of the kernel, so a batch is a loop.
  definition.batch = [](const Batched& call) {
    const Function loop = [&](const Vars& batches) {
      return scan([&](const Vars& example) { return call.with_inputs(example); }, {}, batches).stacked;
    };
    if (call.op.is_pure() || !call.op.derivative.vjp) return loop(all_with_batch(call));
    // The gradient of a scan would run the impure kernel again, so the loop is given the kernel's own rule, mapped over
    // the batch.
    const auto rule = [&](const Vars& inputs, const Vars& outputs, const Vars& cotangents) {
      const Vars all = joined(joined(inputs, outputs), cotangents);
      return map_over(rule_as_function(call), all, SmallVector<bool, 8>(all.size(), true));
    };
    return custom_vjp(loop, rule)(all_with_batch(call));
  };
  if (!spec->vjp) {
    definition.derivative.kind = Derivative::missing;
    return;
  }
  definition.derivative.saves_inputs = InputSet::all();
  definition.derivative.saves_outputs = true;
  definition.derivative.vjp = [spec](const Backward& call, std::span<Var> gradients) {
    const Vars vjps =
        apply_rule(spec->name, spec->vjp, call.from(0), sublist(call.results, 0), filled_cotangents(call));
    std::copy(vjps.begin(), vjps.end(), gradients.begin());
  };
}

}  // namespace

Function define_operator(const OperatorSpec& spec) {
  if (!spec.body == !spec.kernel) fail("operator {} needs either a body or a kernel", spec.name);
  if (spec.inputs < 1 || spec.outputs < 1) fail("operator {} needs at least one input and one output", spec.name);
  OpDef definition{.name = spec.name,
                   .doc = spec.doc,
                   .signature = spec.inputs == 1 ? "x" : text("X0, …, X{}", spec.inputs - 1),
                   .inputs = {static_cast<std::size_t>(spec.inputs)},
                   .outputs = {static_cast<std::size_t>(spec.outputs)},
                   .typed = {},
                   .impure = std::make_shared<std::atomic<bool>>(false)};
  if (spec.kernel) {
    add_kernel(definition, std::make_shared<const OperatorSpec>(spec));
  } else {
    definition.lower = [body = spec.vjp ? custom_vjp(spec.body, spec.vjp) : Function(spec.body)](const Call& call) {
      const std::uint64_t before = impure_calls;
      Vars results = body(call.from(0));
      if (impure_calls != before) *call.op.impure = true;
      return results;
    };
  }
  return [&added = catalogue().add(std::move(definition))](const Vars& inputs) {
    const Attrs none;
    check_schema({added, inputs, none, added.outputs.min});
    return added.apply_all(inputs, none, added.outputs.min);
  };
}

Function define_pointwise(const std::string& name, const Function& value, const Function& slope) {
  return define_operator({.name = name, .body = value, .vjp = [slope](const Vars& x, const Vars&, const Vars& g) {
                            return Vars{chain_mul(g[0], slope(x[0]))};
                          }});
}

}  // namespace spool
