// The record of the spool nodes behind a model's nodes, from which import restores their derivatives.
#pragma once

#include "export/builder.hpp"
#include "proto/model.hpp"

namespace spool::detail::exporting {

/// The record's JSON text. `encoded` is the translation as an importer will see it.
std::string write_provenance(const GraphData& graph, const Translation& translation, const onnx::GraphProto& encoded);

}  // namespace spool::detail::exporting
