#include "runtime/transfers.hpp"

#include <cstring>

#include "runtime/allocation.hpp"
#include "runtime/state.hpp"

namespace spool::detail::cuda {

void Transfers::start() {
  if (!ring_) ring_ = gpu_.pinned.allocate(kChunks * kChunkBytes);
  if (!landing_) landing_ = gpu_.pinned.allocate(kDownloadBytes);
  for (CUevent& event : read_) {
    if (!event) gpu_.check(gpu_.api.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "start");
  }
  if (!faults_) faults_.emplace(gpu_);
}

void Transfers::enter_next_chunk() {
  gpu_.check(gpu_.api.cuEventRecord(read_[chunk_], gpu_.queue), "copy from the host");
  const std::size_t next = (chunk_ + 1) % kChunks;
  CUresult result = gpu_.api.cuEventQuery(read_[next]);
  if (result == CUDA_ERROR_NOT_READY) result = gpu_.api.cuEventSynchronize(read_[next]);
  gpu_.check(result, "copy from the host");
  chunk_ = next;
  filled_ = 0;
}

void Transfers::upload(void* to, const void* from, std::size_t bytes) {
  const ContextGuard context_guard(gpu_);
  const std::lock_guard lock(upload_mutex_);
  for (std::size_t done = 0; done < bytes;) {
    if (filled_ == kChunkBytes) enter_next_chunk();
    const std::size_t piece = std::min(bytes - done, kChunkBytes - filled_);
    std::byte* staged = ring_.get() + chunk_ * kChunkBytes + filled_;
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, piece);
    gpu_.check(gpu_.api.cuMemcpyHtoDAsync(device_address(to) + done, staged, piece, gpu_.queue), "copy from the host");
    filled_ += align_up(piece);
    done += piece;
  }
}

void Transfers::download(void* to, const void* from, std::size_t bytes) {
  const ContextGuard context_guard(gpu_);
  const std::lock_guard lock(download_mutex_);
  std::size_t done = 0;
  do {
    const std::size_t piece = std::min(bytes - done, kDownloadBytes);
    if (piece > 0) {
      gpu_.check(gpu_.api.cuMemcpyDtoHAsync(landing_.get(), device_address(from) + done, piece, gpu_.queue),
                 "copy to the host");
    }
    gpu_.check(faults_->fetch(gpu_.queue), "copy to the host");
    gpu_.check(gpu_.api.cuStreamSynchronize(gpu_.queue), "finish its work");
    if (const Fault fault = faults_->take()) {
      fail("{}: {}", fault.origin ? describe(*fault.origin) : text("a kernel on cuda:{}", gpu_.index), describe(fault));
    }
    if (piece > 0) std::memcpy(static_cast<std::byte*>(to) + done, landing_.get(), piece);
    done += piece;
  } while (done < bytes);
}

}  // namespace spool::detail::cuda
