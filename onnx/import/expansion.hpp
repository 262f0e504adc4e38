// Functions that call functions can expand to far more nodes than the file holds.
#pragma once

#include "import/import.hpp"

namespace spool::detail::onnx {

/// A subgraph lies three messages down, in an attribute of a node. A call of a function counts as the same.
inline constexpr std::int64_t kLevelsInScope = 3;

/// Throws if the graph, with every call written out, is past the limit on nodes or on nesting.
void check_expansion(const GraphProto& graph, const Import& import);

}  // namespace spool::detail::onnx
