#include "tensor/device_memory.hpp"

#include "tensor/captures.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

constinit std::atomic<DeviceMemory& (*)(Device)> device_lookup{nullptr};

}  // namespace

DeviceMemory& memory_of(Device device) { return device_lookup.load()(device); }

void set_device_lookup(DeviceMemory& (*lookup)(Device)) noexcept { device_lookup = lookup; }

DeviceBuffer::DeviceBuffer(Device device, std::size_t bytes)
    : memory_(memory_of(device)), bytes_(std::max<std::size_t>(bytes, 1)), data_(memory_.allocate(bytes_)) {}

DeviceBuffer::~DeviceBuffer() { memory_.release(data_, bytes_); }

void copy_elements(const Tensor& from, const Tensor& to) {
  note_read(from);
  const Header &source = header(from), &target = header(to);
  if (source.device.is_cpu() && target.device.is_cpu())
    return StridedCopy(target.dtype, target.shape, source.strides, target.strides)(source.data, target.data);
  if (target.size == 0) return;
  if (source.device == target.device) return memory_of(target.device).copy(from, to);
  // A device can only transfer one contiguous range of bytes, to or from the host. Other copies take several steps.
  if (!source.device.is_cpu() && !target.device.is_cpu()) return copy_elements(to_device(from, Device()), to);
  if (!target.contiguous || unbroadcast(from).size() != source.size)
    return copy_elements(to_device(from, target.device), to);
  const Tensor dense = from.contiguous();
  if (target.device.is_cpu()) return memory_of(source.device).download(target.data, header(dense).data, byte_size(to));
  memory_of(target.device).upload(target.data, header(dense).data, byte_size(to));
}

Tensor copy_to(const Tensor& tensor, Device device) {
  Tensor copy = allocate(tensor.dtype(), tensor.shape(), device);
  copy_elements(tensor, copy);
  return copy;
}

Tensor to_device(const Tensor& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  Tensor copy = copy_to(unbroadcast(tensor), device);
  return copy.shape() == tensor.shape() ? copy : copy.broadcast_to(tensor.shape());
}

}  // namespace spool::detail
