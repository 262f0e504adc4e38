// The interface between spool and a device that has its own memory.
//
// A device has one work queue, which all threads share. Each method adds its work to that queue and returns at once,
// unless its comment says that it waits. Because the queue runs in order, memory that is released can be reused
// straight away.
#pragma once

#include <memory>
#include <optional>
#include <spool/device.hpp>

#include "kernel/grid.hpp"
#include "op/op_def.hpp"
#include "tensor/device_memory.hpp"

namespace spool::detail {

/// A sequence of kernels, recorded with their addresses so that it can be replayed, as a CUDA Graph is.
class Recording {
 public:
  virtual ~Recording() = default;

  /// Runs the work, waits for it, and gives the first fault. It does not allocate. After a fault, the kernels that
  /// bind() and fuse() made write nothing more, unless they call a vendor's library.
  virtual Fault replay() noexcept = 0;
};

/// A device's memory, and its kernels.
class Accelerator : public DeviceMemory {
 public:
  /// Runs a kernel from bind_copy().
  void copy(const Tensor& from, const Tensor& to) final;

  /// The device's counterpart of Execution::bind, which accepts the same strides. Returns nothing if the device has no
  /// kernel for the call. The kernel's buffers and scratch are on the device, except for the inputs in `shape_values`
  /// and `shape_only`, whose addresses it ignores. Running the kernel only adds it to the queue, or to the recording in
  /// progress, so a Fault from that means that the launch failed.
  virtual std::optional<Kernel> bind(const Call& call, const Types& outputs) = 0;
  /// A kernel that copies input 0 to output 0, each with its own strides.
  virtual Kernel bind_copy(DType dtype, const Shape& shape, const Shape& from, const Shape& to) = 0;
  /// A kernel for a recording, which copies its inputs to the host, runs `kernel` there, and copies the outputs back.
  /// The sizes are in bytes, and an input of none is not copied.
  virtual Kernel on_host(Kernel kernel, std::vector<std::size_t> inputs, std::vector<std::size_t> outputs) = 0;
  /// Compiles a loop that has elements. It has reductions only if fuses_reductions().
  virtual Kernel fuse(const ir::FusedLoop& loop) = 0;
  virtual bool fuses_reductions() const = 0;
  /// Compiles a function with a thread for each iteration of its outer loops, or gives nothing if that does not suit
  /// it.
  virtual std::optional<Kernel> bind_grid(const ir::Function& function) = 0;

  /// Records the kernels that `work` launches on this thread, without running them. Throws if that fails. `stale`, if
  /// given, is an earlier recording of the same kernels at other addresses, which may be updated and returned.
  virtual std::unique_ptr<Recording> record(const std::function<Fault()>& work, std::unique_ptr<Recording> stale) = 0;
};

/// Starts the device at its first use. Throws an Error that says why, if it cannot be used.
Accelerator& accelerator(Device device);

/// What a build's GPU back end offers.
struct AcceleratorSource {
  /// The number of devices that can be used, which is 0 where there is no driver.
  int (*count)() noexcept;
  /// Throws if the device cannot be used. The result lasts as long as the process.
  Accelerator& (*open)(int index);
};

inline constexpr int kMaxDevices = 128;

struct DeviceAccess {
  /// The Device whose index() is `index`, which must have come from another Device or from gpu_device().
  static Device make(int index) {
    Device device;
    device.index_ = static_cast<std::int8_t>(index);
    return device;
  }
};

/// The GPU of that number, which `source` opens at its first use. Device's public ways to name a GPU are defined by
/// the back end, in cuda/devices.cpp, and come here. So the engine has a source before any tensor can be on a GPU, and
/// a static link needs no self-registration.
Device gpu_device(const AcceleratorSource& source, int index);

/// The CPU, and then each GPU that `source` can use.
std::vector<Device> available_devices(const AcceleratorSource& source);

/// For tests: takes the place of the back end's source, until it is called with null.
void substitute_accelerators(const AcceleratorSource* source);

bool is_tf32_allowed();

/// Tells the user, the first time, that an operator runs on the host.
void notice_host_fallback(std::string_view op, Device device);

}  // namespace spool::detail
