// What the runtime holds for one GPU. It is never destroyed, since the driver may go first when the process ends.
#pragma once

#include <map>
#include <mutex>

#include "runtime/driver.hpp"
#include "runtime/gpu.hpp"
#include "runtime/memory.hpp"
#include "runtime/transfers.hpp"

namespace spool::detail::cuda {

class Gpu {
 public:
  explicit Gpu(int index) : index(index) {}

  /// Throws if the device cannot be used. If it is called again, it keeps the resources that it has already created.
  void start();

  void check(CUresult result, const char* action) const { cuda::check(result, index, action); }
  Fault as_fault(CUresult result, const char* action) const noexcept { return cuda::as_fault(result, index, action); }

  const Driver& api = driver();
  const int index;
  GpuTraits traits{};
  CUcontext context = nullptr;
  CUstream queue = nullptr;

  DevicePool pool{*this};
  PinnedPool pinned{*this};
  Transfers transfers{*this};

  /// A stream cannot run work while it is capturing, so recordings use a separate stream, one at a time.
  std::mutex recording_mutex;
  CUstream recording_stream = nullptr;

  std::mutex kernels_mutex;
  /// The modules that have been loaded so far, in the order of built_in_images().
  std::vector<CUmodule> modules;
  std::map<std::string, CUfunction, std::less<>> kernels;
};

}  // namespace spool::detail::cuda
