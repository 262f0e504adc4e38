// Devices by name, and the accelerators behind them.
#include <array>
#include <charconv>
#include <cstdio>
#include <mutex>
#include <set>

#include "device/accelerator.hpp"
#include "device/memory.hpp"

namespace spool {
namespace detail {
namespace {

constexpr int kMaxDevices = 128;

// Reading these takes no lock, so that trimming works from anywhere.
constinit std::array<std::atomic<Accelerator*>, kMaxDevices> started_accelerators{};
constinit std::atomic<const AcceleratorSource*> substituted_source{nullptr};
constinit std::atomic<bool> tf32_is_allowed{false};

const AcceleratorSource& accelerator_source() {
  const AcceleratorSource* substitute = substituted_source.load();
  return substitute ? *substitute : built_in_accelerators();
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

void trim_accelerators() noexcept {
  for (const std::atomic<Accelerator*>& slot : started_accelerators) {
    if (Accelerator* started = slot.load()) started->trim();
  }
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

Device::Device(std::string_view name) : Device(detail::parse_device(name)) {}

Device Device::cuda(int index) {
  if (index < 0 || index >= detail::kMaxDevices)
    detail::fail("a GPU's number must be from 0 to {}, but is {}", detail::kMaxDevices - 1, index);
  Device device;
  device.index_ = static_cast<std::int8_t>(index);
  return device;
}

std::vector<Device> Device::available() {
  std::vector<Device> devices = {Device()};
  const int count = std::min(detail::accelerator_source().count(), detail::kMaxDevices);
  for (int index = 0; index < count; ++index) devices.push_back(cuda(index));
  return devices;
}

std::string Device::name() const { return is_cpu() ? "cpu" : "cuda:" + std::to_string(index()); }

void Device::synchronize() const {
  if (!is_cpu()) detail::accelerator(*this).synchronize();
}

void allow_tf32(bool allowed) { detail::tf32_is_allowed = allowed; }

void set_device_notice_handler(std::function<void(std::string_view notice)> handler) {
  detail::Notices& all = detail::notices();
  const std::lock_guard lock(all.mutex);
  all.handler.swap(handler);
  all.told.clear();
}

}  // namespace spool
