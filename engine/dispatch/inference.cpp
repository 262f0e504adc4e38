#include "dispatch/inference.hpp"

#include "dispatch/interpreter.hpp"
#include "tensor/captures.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {
namespace {

class Inferrer final : public Interpreter {
 public:
  Inferrer() { activate(); }

  void process(const Call& call, Var* outputs) override {
    SmallVector<Tensor, 2> inferred(call.outputs);
    infer_outputs(call, inferred.data());
    std::move(inferred.begin(), inferred.end(), outputs);
  }
};

bool is_small_integer(const Tensor& tensor) {
  return !is_float(tensor.dtype()) && !is_narrow(tensor.dtype()) && is_known(tensor.shape()) &&
         tensor.size() <= kMaxKnownElements;
}

// Whether inference tracks the tensor's elements. Reading them from a device waits for its queue, so that is done only
// when a whole graph is being traced, which must not depend on the device.
bool has_tracked_elements(const Tensor& tensor) {
  return is_small_integer(tensor) && (header(tensor).device.is_cpu() || is_tracing_top_level());
}

// A concrete tensor that can replace input `i` to evaluate the call during inference, or an undefined one if none can.
Tensor runnable_input(const Call& call, std::size_t i) {
  const Tensor& tensor = tensor_of(call[i]);
  if (call.op.shape_only.has(i)) return tensor;
  if (!has_tracked_elements(tensor)) return {};
  Tensor known = known_elements(call[i]);
  if (!call.op.structure.moved.has(i)) return known.defined() && !has_symbols(known) ? known : Tensor();
  if (known.defined() || tensor.dtype() != int64) return known;
  return to_tensor(fresh_symbols(tensor.size())).reshaped(tensor.shape());
}

void track_elements(const Call& call, Tensor* outputs) {
  if (!std::all_of(outputs, outputs + call.outputs, is_small_integer) || call.op.has_subgraphs() || !call.op.is_pure())
    return;
  Vars inputs;
  for (std::size_t i = 0; i < call.size(); ++i) {
    inputs.emplace_back(runnable_input(call, i));
    if (!inputs.back().defined()) return;
  }
  const EagerScope eagerly;
  try {
    const Vars results = call.with_inputs(inputs);
    for (std::size_t j = 0; j < call.outputs; ++j) {
      outputs[j] = make_abstract(outputs[j].dtype(), outputs[j].shape());
      header(outputs[j]).base = TensorAccess::handle(tensor_of(results[j]));
    }
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): bad data is reported if the node ever runs
  }
}

// An abstract tensor of `type`. It reuses an input's header if that has the same type, which saves an allocation at
// most nodes of a long chain.
Tensor abstract_output(const Call& call, const Type& type) {
  for (const Var& input : call.inputs) {
    const Header& own = header(tensor_of(input));
    const bool bare = !own.data && !own.base && own.contiguous;
    if (bare && own.dtype == type.dtype && own.shape == type.shape) return tensor_of(input);
  }
  return make_abstract(type.dtype, type.shape);
}

}  // namespace

bool has_symbols(const Tensor& known) {
  if (known.dtype() != int64) return false;
  const std::vector<Dim> values = known.to_vector<Dim>();
  return !std::all_of(values.begin(), values.end(), [](Dim dim) { return is_known(dim); });
}

Tensor known_elements(const Var& var) {
  const Tensor& tensor = tensor_of(var);
  if (is_abstract(tensor)) return TensorAccess::make(header(tensor).base);
  if (is_traced_parameter(var)) return {};
  note_read(tensor);
  return to_device(tensor, Device());
}

Shape Call::integers_in(std::size_t i) const {
  constexpr Dim kMaxLength = 1 << 16;
  require((dtype(i) == int64 || dtype(i) == int32) && rank(i) <= 1, "input {} must be a vector of integers, but is {}",
          i, describe(dtype(i), shape(i)));
  const Dim length = product(shape(i));
  require(is_known(length), "input {} must have a fixed length", i);
  require(length <= kMaxLength, "input {} has {} elements, too many for a list of sizes or axes", i, length);
  Tensor known = known_elements(inputs[i]);
  if (!known.defined()) return fresh_symbols(length);
  known = known.dtype() == int64 ? known.contiguous() : known.cast(int64);
  Shape values(elements<Dim>(known), elements<Dim>(known) + length);
  // A concrete number in the range that symbols use would be mistaken for an unknown size.
  require(is_abstract(tensor_of(inputs[i])) || is_known(values), "input {} has an element out of range", i);
  return values;
}

Tensor abstract_of(const Var& var) {
  const Tensor& tensor = tensor_of(var);
  if (is_abstract(tensor)) return tensor;
  Tensor abstract = make_abstract(tensor.dtype(), tensor.shape());
  if (has_tracked_elements(tensor) && !is_traced_parameter(var))
    header(abstract).base = TensorAccess::handle(copy_to(tensor, Device()));
  return abstract;
}

void infer_outputs(const Call& call, Tensor* outputs) {
  if (!call.op.infer) {
    const Vars results = infer_function(
        [&](const Vars& inputs) {
          return lower({call.op, inputs, call.attrs, call.outputs});
        },
        call.inputs);
    std::transform(results.begin(), results.end(), outputs, abstract_of);
    return;
  }
  check_types(call);
  const Types types = call.op.infer(call);
  for (std::size_t j = 0; j < call.outputs; ++j) outputs[j] = abstract_output(call, types[j]);
  track_elements(call, outputs);
}

Vars infer_function(const std::function<Vars(const Vars&)>& f, std::span<const Var> arguments) {
  Vars abstract;
  for (const Var& argument : arguments) abstract.emplace_back(abstract_of(argument));
  const Inferrer inferrer;
  return f(abstract);
}

}  // namespace spool::detail
