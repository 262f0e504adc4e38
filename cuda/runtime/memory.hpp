// Memory on a GPU, and the pinned memory on the host that it can reach.
#pragma once

#include <array>
#include <mutex>

#include "runtime/gpu.hpp"

namespace spool::detail::cuda {

/// A stream-ordered memory pool. spool creates its own, so that it does not change the settings of the host program's
/// pools.
class DevicePool {
 public:
  explicit DevicePool(Gpu& gpu) : gpu_(gpu) {}
  void start();

  std::byte* allocate(std::size_t bytes);
  void release(void* memory) noexcept;
  /// Frees idle memory. It waits for the queue first, because memory can only be freed once the work that used it is
  /// done.
  void trim() noexcept;

 private:
  Gpu& gpu_;
  CUmemoryPool pool_ = nullptr;
};

/// Pinning memory is slow, and unpinning it can wait for the whole device, so blocks are kept for reuse.
class PinnedPool {
 public:
  struct ReturnToPool {
    PinnedPool* pool;
    int size_class;
    void operator()(std::byte* memory) const noexcept;
  };
  /// A block returns to the pool when it is destroyed, so any copy that uses it must have finished by then.
  using Block = std::unique_ptr<std::byte, ReturnToPool>;

  explicit PinnedPool(Gpu& gpu) : gpu_(gpu) {}

  Block allocate(std::size_t bytes);
  void trim() noexcept;

 private:
  struct Idle {
    Idle* next;
  };

  Gpu& gpu_;
  std::mutex mutex_;
  /// The free lists. The blocks in list n have 2^n bytes.
  std::array<Idle*, 64> idle_{};
};

}  // namespace spool::detail::cuda
