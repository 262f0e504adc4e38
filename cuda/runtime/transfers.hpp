// Copies between the host and a GPU. A copy from or to pageable memory may synchronise with the device implicitly, so
// every copy is staged through pinned memory.
#pragma once

#include <optional>

#include "runtime/faults.hpp"

namespace spool::detail::cuda {

class Transfers {
 public:
  /// Uploads are staged in a ring of chunks. One waits only if it reaches a chunk that the device has not read yet.
  static constexpr std::size_t kChunkBytes = std::size_t{2} << 20;
  static constexpr std::size_t kChunks = 8;
  static constexpr std::size_t kDownloadBytes = std::size_t{4} << 20;

  explicit Transfers(Gpu& gpu) : gpu_(gpu) {}
  void start();

  // As in Accelerator. A download of nothing only waits.
  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);

  /// The record in which kernels outside a recording report faults.
  FaultRecord* queue_faults() const { return faults_->on_device(); }

 private:
  void enter_next_chunk();

  Gpu& gpu_;

  std::mutex upload_mutex_;
  PinnedPool::Block ring_;
  /// For each chunk, an event that fires when the last copy from it has finished.
  std::array<CUevent, kChunks> read_{};
  std::size_t chunk_ = 0;
  std::size_t filled_ = 0;

  std::mutex download_mutex_;
  PinnedPool::Block landing_;
  std::optional<FaultSlot> faults_;
};

}  // namespace spool::detail::cuda
