#include "runtime/memory.hpp"

#include <bit>
#include <limits>

#include "runtime/state.hpp"

namespace spool::detail::cuda {

void DevicePool::start() {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;  // The one type that a pool on the device can have.
  properties.handleTypes = CU_MEM_HANDLE_TYPE_NONE;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = gpu_.index;
  if (!pool_) gpu_.check(gpu_.api.cuMemPoolCreate(&pool_, &properties), "make a memory pool");
  // By default a pool gives up its idle memory at every wait.
  cuuint64_t kept = std::numeric_limits<cuuint64_t>::max();
  gpu_.check(gpu_.api.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept), "make a memory pool");
}

std::byte* DevicePool::allocate(std::size_t bytes) {
  const ContextGuard context_guard(gpu_);
  CUdeviceptr address = 0;
  const auto attempt = [&] {
    return gpu_.api.cuMemAllocFromPoolAsync(&address, std::max<std::size_t>(bytes, 1), pool_, gpu_.queue);
  };
  CUresult result = attempt();
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    trim();
    result = attempt();
  }
  // The driver may report a huge size as invalid and not as out of memory, so compare it with the device's memory.
  std::size_t available = 0, total = 0;
  if (result != CUDA_SUCCESS && gpu_.api.cuMemGetInfo(&available, &total) == CUDA_SUCCESS &&
      (result == CUDA_ERROR_OUT_OF_MEMORY || bytes > total)) {
    throw OutOfMemory(text("cuda:{} is out of memory: {} bytes are needed, and {} MiB of its {} MiB are free",
                           gpu_.index, bytes, available >> 20, total >> 20));
  }
  gpu_.check(result, "allocate memory");
  return std::bit_cast<std::byte*>(address);
}

void DevicePool::release(void* memory) noexcept {
  if (is_exiting()) return;
  const ContextGuard context_guard(gpu_);
  gpu_.api.cuMemFreeAsync(device_address(memory), gpu_.queue);
}

void DevicePool::trim() noexcept {
  if (is_exiting()) return;
  const ContextGuard context_guard(gpu_);
  gpu_.api.cuStreamSynchronize(gpu_.queue);
  gpu_.api.cuMemPoolTrimTo(pool_, 0);
}

PinnedPool::Block PinnedPool::allocate(std::size_t bytes) {
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kBeyondAnyHost = std::size_t{1} << 62;
  const std::size_t size = std::bit_ceil(std::clamp(bytes, kPage, kBeyondAnyHost));
  const ReturnToPool give_back{this, std::countr_zero(size)};
  if (const std::lock_guard lock(mutex_); Idle*& first = idle_[give_back.size_class]) {
    return {reinterpret_cast<std::byte*>(std::exchange(first, first->next)), give_back};
  }
  const ContextGuard context_guard(gpu_);
  void* memory = nullptr;
  const CUresult result = gpu_.api.cuMemHostAlloc(&memory, size, 0);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemory(text("the host is out of memory: cuda:{} needs {} pinned bytes", gpu_.index, size));
  }
  gpu_.check(result, "pin memory on the host");
  return {static_cast<std::byte*>(memory), give_back};
}

void PinnedPool::ReturnToPool::operator()(std::byte* memory) const noexcept {
  if (is_exiting()) return;
  const std::lock_guard lock(pool->mutex_);
  pool->idle_[size_class] = new (memory) Idle{pool->idle_[size_class]};
}

void PinnedPool::trim() noexcept {
  if (is_exiting()) return;
  const ContextGuard context_guard(gpu_);
  const std::lock_guard lock(mutex_);
  for (Idle*& first : idle_) {
    while (first) gpu_.api.cuMemFreeHost(std::exchange(first, first->next));
  }
}

}  // namespace spool::detail::cuda
