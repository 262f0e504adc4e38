// How a kernel's report of bad data reaches the host.
#pragma once

#include "runtime/memory.hpp"

namespace spool::detail::cuda {

/// A FaultRecord on the device, and the host's copy of it. One thread at a time may fetch and take.
class FaultSlot {
 public:
  explicit FaultSlot(Gpu& gpu);
  FaultSlot(const FaultSlot&) = delete;
  FaultSlot& operator=(const FaultSlot&) = delete;
  ~FaultSlot();

  FaultRecord* on_device() const { return on_device_; }

  /// Queues a copy of the record to the host.
  CUresult fetch(CUstream stream) const noexcept;
  /// Returns the fault, once that copy has finished. It also clears the record for later work.
  Fault take() noexcept;

  // For work on the host that lies between a fetch() and a send() in the stream.
  bool has_fault() const noexcept { return copy().code != 0; }
  void report(const Fault& fault) noexcept;
  CUresult send(CUstream stream) const noexcept;

 private:
  FaultRecord& copy() const noexcept { return *reinterpret_cast<FaultRecord*>(on_host_.get()); }
  CUresult clear() const noexcept;

  Gpu& gpu_;
  PinnedPool::Block on_host_;
  FaultRecord* on_device_;
  /// A fault from a kernel that ran on the host. It is kept here because it has no fault code.
  Fault reported_;
};

}  // namespace spool::detail::cuda
