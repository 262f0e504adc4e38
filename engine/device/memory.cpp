#include "device/memory.hpp"

#include "device/accelerator.hpp"
#include "dispatch/context.hpp"
#include "graph/captures.hpp"
#include "tensor/outside_writes.hpp"

namespace spool::detail {
namespace {

void copy_within_device(const Header& from, const Header& to) {
  const Kernel kernel = accelerator(to.device).bind_copy(to.dtype, to.shape, from.strides, to.strides);
  std::optional<DeviceBuffer> scratch;
  if (kernel.scratch > 0) scratch.emplace(to.device, kernel.scratch);
  void* const addresses[] = {from.data, to.data};
  if (const Fault fault = kernel.run({addresses, addresses + 1, scratch ? scratch->data() : nullptr}))
    fail("cannot copy {} on {}: {}", describe(to.dtype, to.shape), to.device.name(), describe(fault));
}

}  // namespace

DeviceBuffer::DeviceBuffer(Device device, std::size_t bytes)
    : accelerator_(accelerator(device)),
      bytes_(std::max<std::size_t>(bytes, 1)),
      data_(accelerator_.allocate(bytes_)) {}

DeviceBuffer::~DeviceBuffer() { accelerator_.release(data_, bytes_); }

void copy_elements(const Tensor& from, const Tensor& to) {
  note_read(from);
  const Header &source = header(from), &target = header(to);
  if (source.device.is_cpu() && target.device.is_cpu())
    return StridedCopy(target.dtype, target.shape, source.strides, target.strides)(source.data, target.data);
  if (target.size == 0) return;
  if (source.device == target.device) return copy_within_device(source, target);
  // A transfer is one stretch of bytes, to or from the host.
  if (!source.device.is_cpu() && !target.device.is_cpu()) return copy_elements(brought_to(from, Device()), to);
  if (!target.contiguous || without_repeats(from).size() != source.size)
    return copy_elements(brought_to(from, target.device), to);
  const Tensor dense = from.contiguous();
  if (target.device.is_cpu())
    return accelerator(source.device).download(target.data, header(dense).data, byte_size(to));
  accelerator(target.device).upload(target.data, header(dense).data, byte_size(to));
}

Tensor copy_to(const Tensor& tensor, Device device) {
  Tensor copy = allocate(tensor.dtype(), tensor.shape(), device);
  copy_elements(tensor, copy);
  return copy;
}

Tensor brought_to(const Tensor& tensor, Device device) {
  if (tensor.device() == device) return tensor;
  Tensor copy = copy_to(without_repeats(tensor), device);
  return copy.shape() == tensor.shape() ? copy : copy.broadcast_to(tensor.shape());
}

}  // namespace spool::detail
