#pragma once

#include <cstddef>

namespace spool::detail {

/// Of every storage and scratch on a device.
inline constexpr std::size_t kDeviceAlignment = 256;

constexpr std::size_t align_for_device(std::size_t bytes) {
  return (bytes + kDeviceAlignment - 1) / kDeviceAlignment * kDeviceAlignment;
}

}  // namespace spool::detail
