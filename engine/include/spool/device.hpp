// Where tensors live and operators run. docs/cuda.md describes the GPU back end.
#pragma once

#include <spool/detail/compiler.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

namespace detail {
struct DeviceAccess;
}  // namespace detail

/// The CPU, or one GPU. Naming a device does not start it.
class Device {
 public:
  /// The CPU.
  constexpr Device() = default;
  /// From "cpu", "cuda" or "cuda:N". Throws for any other name.
  explicit Device(std::string_view name);
  /// The GPU of that number.
  static Device cuda(int index = 0);
  /// The CPU, and then each GPU that can be used.
  static std::vector<Device> available();

  /// Whether this is the CPU.
  constexpr bool is_cpu() const { return index_ < 0; }
  /// A GPU's number, or -1 for the CPU.
  constexpr int index() const { return index_; }
  /// "cpu" or "cuda:N".
  std::string name() const;

  /// Waits for the work that was given to the device. Throws if it cannot be used, or if some of that work failed.
  void synchronize() const;

  /// Whether the two name the same device.
  friend constexpr bool operator==(Device, Device) = default;

 private:
  friend struct detail::DeviceAccess;

  std::int8_t index_ = -1;
};

/// Lets a GPU round the float32 operands of matrix products and convolutions to TF32. It is off at first. A plan keeps
/// the setting that it was compiled with.
void allow_tf32(bool allowed);

/// `handler` is told, once for each operator, when work for a GPU runs on the host instead. With none, the notice goes
/// to standard error.
void set_device_notice_handler(std::function<void(std::string_view notice)> handler);

}  // namespace spool
SPOOL_API_END
