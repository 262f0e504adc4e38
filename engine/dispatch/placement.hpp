// Which device an operator runs on.
//
// It runs where its inputs are, and the user's values do not mix: only a host value that joins_any_device() is uploaded
// unasked. Rules, lowerings and graphs make constants without knowing of devices, so they run under an ambient device.
// There every host input is uploaded, and a large result is made on that device even if all inputs are on the host.
#pragma once

#include "op/op_def.hpp"
#include "runtime/context.hpp"

namespace spool::detail {

/// The tensor itself, or under vmap the whole batch. It is abstract if the value is traced.
inline const Tensor& whole_tensor(const Var& var) {
  const Var* inner = &var;
  while (is_abstract(tensor_of(*inner)) && layer_of(*inner) && layer_of(*inner)->inner.defined())
    inner = &layer_of(*inner)->inner;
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

/// Whether a host tensor is at most one number, however it is broadcast, or a short list of integers, or abstract.
bool joins_any_device(const Tensor& tensor);

/// The mixing rule: whether work on `device` may use `value` now. Under a trace, which runs nothing, it always may.
bool may_join(const Var& value, Device device);

/// Throws the Error for two things, such as `input 0` and `the graph`, that do not mix.
[[noreturn]] void fail_to_mix(const std::string& one, Device its, const std::string& other, Device others);

/// The device of the inputs that a call reads, or else the ambient one. Throws if they do not mix.
Device checked_device(const Call& call);

/// The same, at once if everything is on the host.
inline Device device_for(const Call& call) {
  return first_device(call.inputs).is_cpu() ? context.device : checked_device(call);
}

/// Var::to(), at once if the value is there already.
inline Var placed(Var var, Device device) { return device_of(var) == device ? std::move(var) : var.to(device); }

/// Sets the ambient device for a scope. The CPU stands for none.
class Ambient {
 public:
  explicit Ambient(Device device) : device_(context.device, device) {}

 private:
  Scoped<Device> device_;
};

}  // namespace spool::detail
