#include "dispatch/placement.hpp"

#include "device/accelerator.hpp"
#include "dispatch/inference.hpp"
#include "dispatch/interpreter.hpp"

namespace spool {
namespace detail {
namespace {

std::string describe_mismatch(const std::string& one, Device its, const std::string& other, Device others) {
  return text("{} is on {}, but {} is on {}: move one of them with to()", one, its.name(), other, others.name());
}

// The operator behind Var::to(). It is never registered or traced, so that files do not depend on a device.
const OpDef& transfer_operator() {
  static const auto* const definition = new OpDef{
      .name = "To",
      .attrs = {required_attr("device", AttrKind::integer)},
      .infer = [](const Call& call) { return Types{call.type()}; },
      .execution = {.evaluate =
                        [](const Call& call, Var* outputs) {
                          const Device target = DeviceAccess::make(static_cast<int>(call.integer("device")));
                          *outputs = to_device(tensor_of(call[0]), target);
                          return true;
                        }},
      // The rule need not copy back, because the reverse pass moves each cotangent to its value's device.
      .derivative = {.vjp = first_input([](const Backward& call) { return call.cotangent(); }), .linear = {0}},
      .batch = [](const Batched& call) { return call.with_inputs(call.inputs); }};
  return *definition;
}

}  // namespace

bool is_uploaded_implicitly(const Tensor& tensor) {
  const Header& own = header(tensor);
  if (is_abstract(tensor)) return true;
  if (kIndices.has(own.dtype) && own.shape.size() == 1 && own.size <= kMaxKnownElements) return true;
  const OffsetRange offsets = offset_range(own.shape, own.strides);
  return offsets.end - offsets.begin <= 1;
}

bool is_usable_on(const Var& value, Device device) {
  const Device own = device_of(value);
  if (own == device) return true;
  if (own.is_cpu() && (!context.device.is_cpu() || is_uploaded_implicitly(whole_tensor(value)))) return true;
  return active_tracer() != nullptr;
}

void fail_device_mismatch(const std::string& one, Device its, const std::string& other, Device others) {
  throw Error(describe_mismatch(one, its, other, others));
}

Device checked_device(const Call& call) {
  const auto is_read = [&](std::size_t i) { return !call.op.shape_only.has(i); };
  std::size_t first = 0;
  while (first < call.size() && (!is_read(first) || device_of(call[first]).is_cpu())) ++first;
  if (first == call.size()) return context.device;
  const Device device = device_of(call[first]);
  // Host inputs are allowed for an operator with subgraphs. They may be constants that a subgraph captured, and any
  // to() on those was dropped when it was traced.
  const DeviceScope ambient(call.op.has_subgraphs() ? device : context.device);
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!is_read(i) || is_usable_on(call[i], device)) continue;
    call.fail_because(describe_mismatch(text("input {}", i), device_of(call[i]), text("input {}", first), device));
  }
  return device;
}

}  // namespace detail

Device Var::device() const { return defined() ? detail::device_of(*this) : tensor_.device(); }

Var Var::to(Device target) const {
  using namespace detail;
  if (device() == target || active_tracer()) return *this;
  if (is_abstract(whole_tensor(*this))) return *this;
  return transfer_operator()({this, 1}, {{"device", std::int64_t{target.index()}}});
}

}  // namespace spool
