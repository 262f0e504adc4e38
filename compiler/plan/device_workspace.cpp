#include "plan/device_workspace.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kMaxRecordings = 8;

}  // namespace

DeviceWorkspace::DeviceWorkspace(const Program& program)
    : memory_(allocate(boolean, {static_cast<Dim>(bytes_for(program))}, program.device)) {}

Buffers DeviceWorkspace::stage(const Program& program, const PlanArguments& given) {
  addresses_.clear();
  for (const std::span<const Tensor> tensors : {given.inputs, given.parameters}) {
    for (const Tensor& tensor : tensors) {
      const std::size_t position = addresses_.size();
      void* address = elements<void>(tensor);
      if (program.decides_shape(position)) {
        address = nullptr;  // Its value was compiled in.
      } else if (tensor.device().is_cpu()) {
        address = elements<std::byte>(memory_) + program.staging.at(position);
        if (tensor.size() > 0) accelerator(device()).upload(address, elements<void>(tensor), byte_size(tensor));
      }
      addresses_.push_back(address);
    }
  }
  for (const Tensor& output : given.outputs) addresses_.push_back(elements<void>(output));
  return {addresses_.data(), addresses_.data() + program.types.size(),
          elements<std::byte>(memory_) + program.staging_bytes};
}

Recording& DeviceWorkspace::recording_for(const std::shared_ptr<const Program>& program, const Buffers& buffers) {
  const auto found = std::find_if(recordings_.begin(), recordings_.end(), [&](const Recorded& entry) {
    return entry.program == program && entry.addresses == addresses_;
  });
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    return *found->recording;
  }
  std::unique_ptr<Recording> stale;
  if (recordings_.size() == kMaxRecordings) {
    if (recordings_.back().program == program) stale = std::move(recordings_.back().recording);
    recordings_.pop_back();
  }
  const auto work = [&] { return program->routine->run(buffers); };
  recordings_.push_front({program, addresses_, accelerator(device()).record(work, std::move(stale))});
  return *recordings_.front().recording;
}

Fault DeviceWorkspace::run(const std::shared_ptr<const Program>& program, const PlanArguments& given) {
  if (const Fault fault = recording_for(program, stage(*program, given)).replay()) return fault;
  for (const std::size_t position : program->updated) {
    const Tensor& parameter = given.parameters[position - given.inputs.size()];
    if (parameter.device().is_cpu() && parameter.size() > 0)
      accelerator(device()).download(elements<void>(parameter), addresses_[position], byte_size(parameter));
  }
  return {};
}

}  // namespace spool::detail
