// Memory on a device, and copies to, from and within it.
#pragma once

#include <cstddef>
#include <spool/tensor.hpp>

namespace spool::detail {

/// What a tensor needs of a device. Accelerator, in device/accelerator.hpp, adds the kernels and describes the queue.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// Aligned to 256 bytes, and never null. Throws OutOfMemory.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void release(std::byte* memory, std::size_t bytes) noexcept = 0;
  /// Gives the pool's idle memory back to the system.
  virtual void trim() noexcept = 0;

  /// The caller may overwrite `from` as soon as this returns.
  virtual void upload(void* to, const void* from, std::size_t bytes) = 0;
  /// Waits, and throws as synchronize() does.
  virtual void download(void* to, const void* from, std::size_t bytes) = 0;
  /// Waits for the queue. Throws if the device has failed, or if a kernel has found bad data since the last wait. That
  /// error names the kernel's operator.
  virtual void synchronize() = 0;

  /// Copies between two tensors on this device that have the same type and shape, and any strides.
  virtual void copy(const Tensor& from, const Tensor& to) = 0;
  /// Tensor::cast() to another type, for a tensor on this device.
  virtual Tensor cast(const Tensor& tensor, DType dtype) = 0;
};

/// The memory of a device other than the CPU. Starts the device at its first use, and throws if it cannot be used.
DeviceMemory& memory_of(Device device);

/// Tells memory_of() how to find a device. It is called before any Device but the CPU exists.
void set_device_lookup(DeviceMemory& (*lookup)(Device)) noexcept;

/// Memory on a device. It may be destroyed as soon as the work that uses it has been queued.
class DeviceBuffer {
 public:
  DeviceBuffer(Device device, std::size_t bytes);
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  /// Never null, even for no bytes.
  std::byte* data() const { return data_; }

 private:
  DeviceMemory& memory_;
  std::size_t bytes_;
  std::byte* data_;
};

/// Copies between tensors of one type and shape that do not overlap, wherever each is.
void copy_elements(const Tensor& from, const Tensor& to);

/// A contiguous copy, even on the same device.
Tensor copy_to(const Tensor& tensor, Device device);

/// The tensor itself if it is on `device`, or else a copy there. A broadcast axis stays broadcast, and is not expanded.
Tensor to_device(const Tensor& tensor, Device device);

}  // namespace spool::detail
