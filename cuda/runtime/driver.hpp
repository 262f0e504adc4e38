// NVIDIA's driver, and its errors in words.
#pragma once

#include <cuda.h>

#include "kernel/kernel.hpp"

/// Every driver function that spool calls, other than those that initialise the driver.
#define SPOOL_DRIVER_FUNCTIONS(X) \
  X(cuCtxPopCurrent)              \
  X(cuCtxPushCurrent)             \
  X(cuDeviceGet)                  \
  X(cuDeviceGetAttribute)         \
  X(cuDeviceGetCount)             \
  X(cuDevicePrimaryCtxRetain)     \
  X(cuEventCreate)                \
  X(cuEventQuery)                 \
  X(cuEventRecord)                \
  X(cuEventSynchronize)           \
  X(cuFuncLoad)                   \
  X(cuGetErrorName)               \
  X(cuGetErrorString)             \
  X(cuGraphDestroy)               \
  X(cuGraphExecDestroy)           \
  X(cuGraphExecUpdate)            \
  X(cuGraphInstantiate)           \
  X(cuGraphLaunch)                \
  X(cuLaunchHostFunc)             \
  X(cuLaunchKernel)               \
  X(cuMemAllocFromPoolAsync)      \
  X(cuMemFreeAsync)               \
  X(cuMemFreeHost)                \
  X(cuMemGetInfo)                 \
  X(cuMemHostAlloc)               \
  X(cuMemPoolCreate)              \
  X(cuMemPoolSetAttribute)        \
  X(cuMemPoolTrimTo)              \
  X(cuMemcpyDtoHAsync)            \
  X(cuMemcpyHtoDAsync)            \
  X(cuMemsetD8Async)              \
  X(cuModuleGetFunction)          \
  X(cuModuleLoadData)             \
  X(cuModuleUnload)               \
  X(cuStreamBeginCapture)         \
  X(cuStreamCreate)               \
  X(cuStreamEndCapture)           \
  X(cuStreamSynchronize)

namespace spool::detail::cuda {

struct Driver {
#define SPOOL_DRIVER_MEMBER(name) decltype(::name)* name;  // NOLINT(bugprone-macro-parentheses)
  SPOOL_DRIVER_FUNCTIONS(SPOOL_DRIVER_MEMBER)
#undef SPOOL_DRIVER_MEMBER
};

/// Loads and initialises the driver at the first call. If that fails it throws, with a message that names no device.
const Driver& driver();

/// True once the process is exiting. The driver may have shut down by then, and nothing needs to be freed.
bool is_exiting() noexcept;

/// Converts a driver's result to a Fault, which is empty for success. `action` completes "cuda:0 could not …".
Fault as_fault(CUresult result, int device, const char* action) noexcept;

/// Throws the same, as OutOfMemory or Error.
void check(CUresult result, int device, const char* action);

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace spool::detail::cuda
