// Which device an operator runs on.
//
// An operator runs on its inputs' device. Mixing devices is an error in user code, except that a host value that
// is_uploaded_implicitly() is copied over. Rules, lowerings and graphs create constants without regard to devices, so
// they run under an ambient device (see DeviceScope). There, every host input is uploaded, and a large result is made
// on that device even if all the inputs are on the host.
#pragma once

#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

/// The tensor itself, or under vmap the whole batch. It is abstract if the value is traced.
inline const Tensor& whole_tensor(const Var& var) {
  const Var* inner = &var;
  while (is_abstract(tensor_of(*inner)) && wrapper_of(*inner) && wrapper_of(*inner)->inner.defined())
    inner = &wrapper_of(*inner)->inner;
  return tensor_of(*inner);
}

inline Device device_of(const Var& var) { return header(whole_tensor(var)).device; }

/// The device of the first value that is not on the host, or else `otherwise`.
inline Device first_device(std::span<const Var> values, Device otherwise = {}) {
  for (const Var& value : values) {
    if (const Device device = device_of(value); !device.is_cpu()) return device;
  }
  return otherwise;
}

/// Whether a host tensor may be used with tensors on any device. That is so for a single number, however it is
/// broadcast, for a short list of integers, and for an abstract tensor.
bool is_uploaded_implicitly(const Tensor& tensor);

/// Whether work on `device` may use `value` now. That is always allowed while tracing, since nothing runs then.
bool is_usable_on(const Var& value, Device device);

/// Throws the Error for two things, such as `input 0` and `the graph`, that are on different devices.
[[noreturn]] void fail_device_mismatch(const std::string& one, Device its, const std::string& other, Device others);

/// The device of the inputs that a call reads, or the ambient device if all are on the host. Throws if they are on
/// different devices.
Device checked_device(const Call& call);

/// checked_device(), with a fast path for when everything is on the host.
inline Device device_for(const Call& call) {
  return first_device(call.inputs).is_cpu() ? context.device : checked_device(call);
}

/// Var::to(), with a fast path for a value that is already there.
inline Var placed(Var var, Device device) { return device_of(var) == device ? std::move(var) : var.to(device); }

/// Sets the ambient device for a scope. The CPU means that there is none.
class DeviceScope {
 public:
  explicit DeviceScope(Device device) : device_(context.device, device) {}

 private:
  Scoped<Device> device_;
};

}  // namespace spool::detail
