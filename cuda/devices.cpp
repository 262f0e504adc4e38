// The ways to name a GPU. A program needs one of them to reach a GPU, so they are what links the back end into it, and
// what hands the back end to the engine.
#include "devices.hpp"

#include <charconv>

namespace spool {
namespace detail {
namespace {

Device parse_device(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cpu") return {};
  if (name == "cuda") return Device::cuda();
  if (name.starts_with(kPrefix)) {
    const char* const end = name.data() + name.size();
    unsigned index = 0;
    const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, index);
    if (parsed.ec == std::errc() && parsed.ptr == end && index < kMaxDevices)
      return Device::cuda(static_cast<int>(index));
  }
  fail("\"{}\" is not a device: use cpu, cuda, or cuda:N with N from 0 to {}", name, kMaxDevices - 1);
}

}  // namespace
}  // namespace detail

Device::Device(std::string_view name) : Device(detail::parse_device(name)) {}

Device Device::cuda(int index) { return detail::gpu_device(detail::built_in_accelerators(), index); }

std::vector<Device> Device::available() { return detail::available_devices(detail::built_in_accelerators()); }

}  // namespace spool
