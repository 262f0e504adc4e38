// The declarations that every kernel needs. nvcc, NVRTC and the host's compiler all read this, so it includes nothing.
#pragma once

/// Starts the definition of a kernel. Each takes one struct by value, which it knows as `p`.
#ifndef SPOOL_KERNEL
#define SPOOL_KERNEL(name, ...) extern "C" __global__ void name(const __VA_ARGS__ p)
#endif

namespace spool::detail::cuda {

/// The first bad data that a kernel met. It lies on the device, and is all zero until then.
struct FaultRecord {
  unsigned code;
  long long first;
  long long second;
};

/// The base of every kernel's struct. Launcher fills it in.
struct KernelArguments {
  FaultRecord* fault;
  /// In a recording: a fault stops the kernels that follow it.
  bool stops;
};

#ifdef SPOOL_DEVICE_CODE

/// Every kernel that writes a result returns at once if this holds. A kernel with barriers that can itself fault must
/// ask once for the whole block, since the answer may change while it runs.
__device__ inline bool is_stopped(const KernelArguments& p) { return p.stops && p.fault->code != 0; }

/// `code` is from fault_code(). The kernel goes on, and must stay within its buffers.
__device__ inline void report(const KernelArguments& p, unsigned code, long long first = 0, long long second = 0) {
  if (atomicCAS(&p.fault->code, 0U, code) != 0) return;
  p.fault->first = first;
  p.fault->second = second;
}

#endif

}  // namespace spool::detail::cuda
