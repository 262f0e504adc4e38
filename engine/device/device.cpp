// Devices by name, and the accelerators behind them.
#include <array>
#include <cstdio>
#include <mutex>
#include <set>

#include "device/accelerator.hpp"
#include "runtime/allocation.hpp"

namespace spool {
namespace detail {
namespace {

// These are atomic so that release_cached_memory() takes no lock, and can be called from anywhere.
constinit std::array<std::atomic<Accelerator*>, kMaxDevices> started_accelerators{};
constinit std::atomic<const AcceleratorSource*> back_end_source{nullptr};
constinit std::atomic<const AcceleratorSource*> substituted_source{nullptr};
constinit std::atomic<bool> tf32_is_allowed{false};

const AcceleratorSource& accelerator_source() {
  const AcceleratorSource* substitute = substituted_source.load();
  return substitute ? *substitute : *back_end_source.load();
}

struct Notices {
  std::mutex mutex;
  std::function<void(std::string_view)> handler;
  std::set<std::string, std::less<>> told;
};

// Never destroyed, because the destructor of a static object may still run operators.
Notices& notices() {
  static auto* const instance = new Notices;
  return *instance;
}

}  // namespace

Device gpu_device(const AcceleratorSource& source, int index) {
  if (index < 0 || index >= kMaxDevices) fail("a GPU's number must be from 0 to {}, but is {}", kMaxDevices - 1, index);
  back_end_source = &source;
  set_device_lookup([](Device device) -> DeviceMemory& { return accelerator(device); });
  return DeviceAccess::make(index);
}

std::vector<Device> available_devices(const AcceleratorSource& source) {
  back_end_source = &source;
  std::vector<Device> devices = {Device()};
  const int count = std::min(accelerator_source().count(), kMaxDevices);
  for (int index = 0; index < count; ++index) devices.push_back(gpu_device(source, index));
  return devices;
}

void Accelerator::copy(const Tensor& from, const Tensor& to) {
  const Header &source = header(from), &target = header(to);
  const Kernel kernel = bind_copy(target.dtype, target.shape, source.strides, target.strides);
  std::optional<DeviceBuffer> scratch;
  if (kernel.scratch > 0) scratch.emplace(target.device, kernel.scratch);
  void* const addresses[] = {source.data, target.data};
  if (const Fault fault = kernel.run({addresses, addresses + 1, scratch ? scratch->data() : nullptr}))
    fail("cannot copy {} on {}: {}", describe(target.dtype, target.shape), target.device.name(), describe(fault));
}

Accelerator& accelerator(Device device) {
  if (device.is_cpu()) fail("the CPU is not an accelerator");
  std::atomic<Accelerator*>& slot = started_accelerators[device.index()];
  if (Accelerator* started = slot.load()) return *started;
  static std::mutex starting;
  const std::lock_guard lock(starting);
  if (!slot.load()) slot = &accelerator_source().open(device.index());
  return *slot.load();
}

void substitute_accelerators(const AcceleratorSource* source) {
  substituted_source = source;
  for (std::atomic<Accelerator*>& slot : started_accelerators) slot = nullptr;
}

bool is_tf32_allowed() { return tf32_is_allowed; }

void notice_host_fallback(std::string_view op, Device device) {
  Notices& all = notices();
  std::unique_lock lock(all.mutex);
  if (all.told.find(op) != all.told.end()) return;
  const std::string notice =
      text("{} runs on the host, because {} has no kernel for this call. Its data is copied there and back", op,
           device.name());
  const auto handler = all.handler;
  all.told.emplace(op);
  lock.unlock();
  if (handler) return handler(notice);
  std::fprintf(stderr, "spool: %s\n", notice.c_str());
}

}  // namespace detail

std::string Device::name() const { return is_cpu() ? "cpu" : "cuda:" + std::to_string(index()); }

void Device::synchronize() const {
  if (!is_cpu()) detail::accelerator(*this).synchronize();
}

void release_cached_memory() noexcept {
  detail::ThreadCache::release_all();
  for (const std::atomic<detail::Accelerator*>& slot : detail::started_accelerators) {
    if (detail::Accelerator* started = slot.load()) started->trim();
  }
}

void allow_tf32(bool allowed) { detail::tf32_is_allowed = allowed; }

void set_device_notice_handler(std::function<void(std::string_view notice)> handler) {
  detail::Notices& all = detail::notices();
  const std::lock_guard lock(all.mutex);
  all.handler.swap(handler);
  all.told.clear();
}

}  // namespace spool
