// Which initializers are batch norm's running statistics, which training moves.
#pragma once

#include <set>

#include "import/dataflow.hpp"

namespace spool::detail::onnx {

/// The outputs of nodes that another node or a graph's result reads.
using ReadOutputs = std::set<std::pair<const NodeProto*, std::size_t>>;

ReadOutputs find_read_outputs(const Dataflow& flow);

/// Those that only one batch norm reads, or several calls of the same one, as its mean or as its variance.
std::set<const TensorProto*> find_statistics(const Dataflow& flow);

}  // namespace spool::detail::onnx
