// Work recorded as one CUDA Graph.
#pragma once

#include "device/accelerator.hpp"
#include "runtime/gpu.hpp"

namespace spool::detail::cuda {

// As in Accelerator.
std::unique_ptr<Recording> record(Gpu& gpu, const std::function<Fault()>& work, std::unique_ptr<Recording> stale);
Kernel on_host(Gpu& gpu, Kernel kernel, const std::vector<std::size_t>& inputs,
               const std::vector<std::size_t>& outputs);

/// The record in which kernels report faults, if this thread is recording for that GPU. Otherwise null.
FaultRecord* recorded_faults(const Gpu& gpu) noexcept;

}  // namespace spool::detail::cuda
