// One GPU, as the code that binds kernels sees it.
#pragma once

#include <cuda.h>

#include <memory>
#include <optional>
#include <string_view>

#include "kernels/kernel.hpp"
#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail::cuda {

class Gpu;

struct GpuTraits {
  /// The compute capability, such as 90.
  int architecture;
  int multiprocessors;
  /// Whether it is part of the processor, as on Tegra.
  bool integrated;
};
const GpuTraits& traits(const Gpu& gpu);

struct Extent {
  unsigned x = 1, y = 1, z = 1;
};

/// A kernel and its grid. It has static shared memory only.
struct Launcher {
  Gpu* gpu;
  CUfunction function;
  Extent blocks, threads;

  /// Launches the kernel on the device's queue, or adds it to this thread's recording. The Fault says why a launch
  /// failed. An empty grid does nothing.
  template <std::derived_from<KernelArguments> Arguments>
  Fault operator()(Arguments arguments) const noexcept {
    return launch(arguments, &arguments);
  }

 private:
  Fault launch(KernelArguments& common, void* arguments) const noexcept;
};

/// A kernel that nvcc compiled into the library. Throws if there is none of that name.
CUfunction built_in_kernel(Gpu& gpu, std::string_view name);

/// A kernel in an image from NVRTC. The module is unloaded with the last copy of the result, which waits for the
/// device.
std::shared_ptr<CUfunc_st> load_kernel(Gpu& gpu, std::string_view image, const char* name);

/// The number under which a kernel reports bad data. `pattern` is as in Fault. Equal calls give the same number.
unsigned fault_code(const char* pattern, const OriginPtr& origin);

/// While this lives, the device's context is current on this thread. For calls of NVIDIA's libraries.
class ContextGuard {
 public:
  explicit ContextGuard(Gpu& gpu) noexcept;
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard();

  /// The device's queue, or this thread's recording.
  CUstream stream() const noexcept;

 private:
  Gpu& gpu_;
  bool pushed_;
};

/// Binds a call as Accelerator::bind does.
struct Rule {
  std::string_view op;
  std::optional<Kernel> (*bind)(Gpu&, const Call&, const Types& outputs);
};
using Rules = std::vector<Rule>;

}  // namespace spool::detail::cuda
