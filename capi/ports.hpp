// Types and ports as C sees them.
#pragma once

#include <spool/spool.h>

#include <spool/graph.hpp>
#include <vector>

namespace spool::capi {

spool_dtype to_c(DType dtype);
DType from_c(spool_dtype dtype);

/// For example "float32[4, 3]".
std::string describe_type(DType dtype, const Shape& shape);

/// A list of spool_ports, and all that they point to.
class PortList {
 public:
  explicit PortList(std::vector<Port> ports);
  PortList(const PortList&) = delete;
  PortList& operator=(const PortList&) = delete;

  const std::vector<spool_port>& ports() const { return c_ports_; }

 private:
  std::vector<Port> ports_;
  std::vector<std::int64_t> sizes_;
  std::vector<const char*> size_names_;
  std::vector<spool_port> c_ports_;
};

/// The inputs, outputs and parameters of a graph or a plan.
class Signature {
 public:
  Signature(std::vector<Port> inputs, std::vector<Port> outputs, std::vector<Port> parameters);

  const std::vector<spool_port>& ports(spool_port_kind kind) const;

 private:
  PortList inputs_;
  PortList outputs_;
  PortList parameters_;
};

}  // namespace spool::capi
