// What calls of cuBLAS and of cuDNN have in common: handles, and room in a kernel's scratch.
#pragma once

#include <map>
#include <mutex>

#include "device/alignment.hpp"
#include "runtime/state.hpp"
#include "tensor/elements.hpp"

namespace spool::detail::cuda {

/// A library's handles for one GPU. A handle may have internal streams, which become part of a capture, so recordings
/// use a different handle from the queue. Neither is ever destroyed, because that waits for the device.
template <class Handle>
class Handles {
 public:
  /// At the first call for a GPU, this makes them with `create`, which may throw.
  static Handles& of(Gpu& gpu, Handle (*create)(Gpu&)) {
    static std::mutex mutex;
    static auto& all = *new std::map<Gpu*, Handles>;
    const std::lock_guard lock(mutex);
    Handles& handles = all.try_emplace(&gpu, gpu).first->second;
    for (Slot& slot : handles.slots_) {
      if (slot.handle) continue;
      const ContextGuard context_guard(gpu);  // A handle belongs to the device that is current when it is made.
      slot.handle = create(gpu);
    }
    return handles;
  }

  explicit Handles(Gpu& gpu) : gpu_(gpu) {}

  /// Gives `body` a handle that no other thread is using, and the stream that it must first set.
  template <class Body>
  auto use(const Body& body) {
    const ContextGuard context_guard(gpu_);
    Slot& slot = slots_[context_guard.stream() == gpu_.queue ? 0 : 1];
    const std::lock_guard lock(slot.mutex);
    return body(slot.handle, context_guard.stream());
  }

 private:
  struct Slot {
    std::mutex mutex;
    Handle handle = nullptr;
  };

  Gpu& gpu_;
  Slot slots_[2];
};

/// Divides scratch into parts that are aligned to kDeviceAlignment, as cuBLAS demands of a workspace.
class ScratchParts {
 public:
  /// Gives the new part's offset.
  std::size_t add(std::size_t bytes) { return std::exchange(end_, end_ + align_for_device(bytes)); }
  std::size_t bytes() const { return end_ + kDeviceAlignment; }

  static std::byte* at(std::byte* scratch, std::size_t offset) {
    const auto address = reinterpret_cast<std::uintptr_t>(scratch);
    return scratch + (align_for_device(address) - address) + offset;
  }

 private:
  std::size_t end_ = 0;
};

/// 1 and 0 for alpha and beta. Both libraries read them during the call, from the host, in the tensors' type.
inline const void* scaling_factor(DType dtype, bool one) {
  static constexpr float kSingle[] = {0, 1};
  static constexpr double kDouble[] = {0, 1};
  return by_float_type<const void*>(dtype, kSingle + one, kDouble + one);
}

}  // namespace spool::detail::cuda
