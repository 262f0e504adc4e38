// Runs Odeint and OdeintGradient, in a plan or eagerly.
#pragma once

#include "integrate/run.hpp"
#include "ode/parts.hpp"
#include "runtime/function_ref.hpp"

namespace spool::detail {

class OdeKernel {
 public:
  OdeKernel(const Call& call, const GraphBinder& bind);

  std::size_t scratch() const { return scratch_; }
  const ode::Settings& settings() const { return parts_.settings; }
  ode::Outcome operator()(const Buffers& buffers) const;

 private:
  OdeParts parts_;
  std::size_t first_capture_, captures_;
  std::array<Kernel, kOdeParts> kernels_;
  std::size_t table_bytes_, own_bytes_, scratch_;
};

/// A GraphBinder whose kernels apply the operators one by one. Unlike other kernels they allocate and throw. Inputs
/// that have elements are used as they are, on any device.
Kernel replaying_kernel(const Subgraph& graph, std::span<const Tensor> inputs, const Types& expected);

/// Calls `run` with the addresses of a call's first `inputs` inputs on the host, and of new outputs and scratch.
void run_on_host(const Call& call, std::size_t inputs, std::size_t scratch, Var* outputs,
                 FunctionRef<void(const Buffers&)> run);

}  // namespace spool::detail
