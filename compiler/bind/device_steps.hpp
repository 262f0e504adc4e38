// Steps for a device that has memory of its own. They run only while the device records them.
#pragma once

#include <spool/device.hpp>

#include "schedule/step.hpp"

namespace spool::detail {

Schedule schedule_for_device(GraphData specialized, Device device);

/// The step of a loop, or of scalar code.
Step fuse_on_device(Device device, const Schedule& schedule, const Group& group);

/// Gives a single node's step the device's own kernel, or else one from the operator's `emit`, or else the CPU's.
void bind_on_device(Device device, const Call& call, const Types& outputs, Step& step);

inline Kernel no_work() {
  return {[](const Buffers&) { return Fault(); }};
}

/// A kernel that copies a contiguous value like `type` from input 0 to output 0. The device may be the CPU.
Kernel bind_plain_copy(Device device, const Tensor& type);

/// Gives `use` room for `count` addresses. On the CPU a kernel keeps those in its scratch, which here is out of reach.
template <class Use>
Fault with_host_table(std::size_t count, const Use& use) noexcept {
  try {
    std::vector<void*> table(count);
    return use(table.data());
  } catch (const std::bad_alloc&) {
    return {"out of memory while recording"};
  }
}

}  // namespace spool::detail
