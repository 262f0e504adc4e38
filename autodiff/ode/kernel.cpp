#include "ode/kernel.hpp"

#include "runtime/buffer_pool.hpp"

namespace spool::detail {

// The scratch holds the table of a part's input addresses, the integrator's memory, and then the part's own scratch. In
// the table each part's own inputs lie just before the captures, so those are written once.
OdeKernel::OdeKernel(const Call& call, const GraphBinder& bind)
    : parts_(call), first_capture_(first_capture(call)), captures_(call.size() - first_capture_) {
  table_bytes_ = align_up((OdeParts::kMaxOwnInputs + captures_) * sizeof(void*));
  own_bytes_ = table_bytes_ + align_up(parts_.is_gradient ? ode::adjoint_bytes(parts_.settings, parts_.parameters)
                                                          : ode::forward_bytes(parts_.settings));
  scratch_ = own_bytes_;
  for (std::size_t k = 0; k < kOdeParts; ++k) {
    const OdeParts::Part part = std::exchange(parts_.parts[k], {});
    if (!part.graph) continue;
    kernels_[k] = bind(part.graph, part.inputs, part.result);
    scratch_ = std::max(scratch_, own_bytes_ + kernels_[k].scratch);
  }
}

ode::Outcome OdeKernel::operator()(const Buffers& buffers) const {
  void** captures = buffers.temporary<void*>() + OdeParts::kMaxOwnInputs;
  std::copy_n(buffers.inputs + first_capture_, captures_, captures);
  const auto run = [this, captures, scratch = buffers.scratch + own_bytes_](ode::Running& code, OdePart part,
                                                                            const auto& inputs, void* result) {
    void** table = captures - inputs.size();
    for (std::size_t i = 0; i < inputs.size(); ++i) table[i] = const_cast<double*>(inputs[i]);
    code.note(kernels_[part].run({table, &result, scratch}));
  };
  double numbers[3];
  GraphSystem<ode::Running, decltype(run)> system(parts_, numbers, run);
  const ode::Course<ode::Running> course{buffers.in<double>(kOdeStart), buffers.in<double>(kOdeTimes),
                                         buffers.in<double>(kOdeDiscontinuities)};
  auto* memory = buffers.temporary<double>(table_bytes_);
  if (!parts_.is_gradient) {
    const ode::Outcome outcome = ode::run_forward(system, parts_.settings, course, memory, buffers.out<double>());
    std::transform(outcome.report.begin(), outcome.report.begin() + ode::kCounts, buffers.out<std::int64_t>(1),
                   ode::Running::index);
    return outcome;
  }
  const ode::Outcome outcome =
      ode::run_adjoint(system, parts_.settings, parts_.parameters, course, memory, buffers.in<double>(kOdeCotangent));
  const double* next = outcome.cotangents;
  for (std::size_t j = 0; j < parts_.result_sizes.size(); next += parts_.result_sizes[j++])
    std::copy_n(next, parts_.result_sizes[j], buffers.out<double>(j));
  return outcome;
}

Kernel replaying_kernel(const Subgraph& graph, std::span<const Tensor> inputs, const Types& expected) {
  const auto run = [graph, replay = Replay(*graph), types = std::vector(inputs.begin(), inputs.end()),
                    shape = expected[0].shape](const Buffers& buffers) {
    Vars arguments(types.begin(), types.end());
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (!is_abstract(types[i])) continue;
      const Tensor own = allocate(types[i].dtype(), types[i].shape());
      std::copy_n(buffers.in<std::byte>(i), byte_size(own), static_cast<std::byte*>(elements<void>(own)));
      arguments[i] = own.to(context.device);
    }
    const Tensor result = tensor_of(replay(arguments)[0]).to(Device()).contiguous();
    if (result.shape() != shape) fail("odeint: a function gave the shape {}, but must give {}", result.shape(), shape);
    std::ranges::copy(result.data<double>(), buffers.out<double>());
    return Fault();
  };
  return {run};
}

void run_on_host(const Call& call, std::size_t inputs, std::size_t scratch, Var* outputs,
                 FunctionRef<void(const Buffers&)> run) {
  std::vector<Tensor> own, results;
  std::vector<void*> from(call.size()), to;
  for (std::size_t i = 0; i < inputs; ++i)
    from[i] = elements<void>(own.emplace_back(tensor_of(call[i]).to(Device()).contiguous()));
  for (const Type& type : call.op.infer(call))
    to.push_back(elements<void>(results.emplace_back(allocate(type.dtype, type.shape))));
  const Buffer memory(scratch);
  run({from.data(), to.data(), memory.data()});
  for (const Tensor& result : results) *outputs++ = result.to(context.device);
}

Kernel drive_odeint(const Call& call, const Types& /*outputs*/, const GraphBinder& bind) {
  const OdeKernel kernel(call, bind);
  return {[kernel](const Buffers& buffers) { return kernel(buffers).fault; }, kernel.scratch()};
}

bool evaluate_odeint(const Call& call, Var* outputs) {
  call.op.infer(call);
  const OdeKernel kernel(call, replaying_kernel);
  run_on_host(call, first_capture(call), kernel.scratch(), outputs, [&](const Buffers& buffers) {
    if (const ode::Outcome outcome = kernel(buffers); outcome.fault) call.fail_because(ode::describe_failure(outcome));
  });
  return true;
}

}  // namespace spool::detail
