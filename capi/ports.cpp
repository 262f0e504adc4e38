#include "ports.hpp"

#include <algorithm>

#include "boundary.hpp"

namespace spool::capi {
namespace {

// In the order of SPOOL_FLOAT32 to SPOOL_UINT8.
constexpr DType kTypes[] = {float32, float64, int32, int64, boolean, float16, bfloat16, int8, uint8};
static_assert(std::size(kTypes) == std::size(detail::kTypeTable.rows), "an element type has no spool_dtype");

std::vector<Port> sorted_by_name(std::vector<Port> ports) {
  std::sort(ports.begin(), ports.end(), [](const Port& a, const Port& b) { return a.name < b.name; });
  return ports;
}

}  // namespace

spool_dtype to_c(DType dtype) {
  return SPOOL_FLOAT32 + static_cast<spool_dtype>(std::find(std::begin(kTypes), std::end(kTypes), dtype) - kTypes);
}

DType from_c(spool_dtype dtype) {
  if (dtype < SPOOL_FLOAT32 || dtype > SPOOL_UINT8) invalid(std::to_string(dtype) + " is not a spool_dtype");
  return kTypes[dtype - SPOOL_FLOAT32];
}

std::string describe_type(DType dtype, const Shape& shape) { return std::string(to_string(dtype)) + to_string(shape); }

PortList::PortList(std::vector<Port> ports) : ports_(std::move(ports)) {
  for (const Port& port : ports_) {
    for (const Size& size : port.shape) {
      sizes_.push_back(size.is_fixed() ? size.fixed() : -1);
      size_names_.push_back(size.is_fixed() ? nullptr : size.name().c_str());
    }
  }
  std::size_t first_axis = 0;
  for (const Port& port : ports_) {
    c_ports_.push_back({.name = port.name.c_str(),
                        .shape = sizes_.data() + first_axis,
                        .size_names = size_names_.data() + first_axis,
                        .rank = static_cast<std::int32_t>(port.shape.size()),
                        .dtype = to_c(port.dtype)});
    first_axis += port.shape.size();
  }
}

Signature::Signature(std::vector<Port> inputs, std::vector<Port> outputs, std::vector<Port> parameters)
    : inputs_(std::move(inputs)), outputs_(std::move(outputs)), parameters_(sorted_by_name(std::move(parameters))) {}

const std::vector<spool_port>& Signature::ports(spool_port_kind kind) const {
  switch (kind) {
    case SPOOL_INPUTS: return inputs_.ports();
    case SPOOL_OUTPUTS: return outputs_.ports();
    case SPOOL_PARAMETERS: return parameters_.ports();
    default: invalid(std::to_string(kind) + " is not a spool_port_kind");
  }
}

}  // namespace spool::capi
