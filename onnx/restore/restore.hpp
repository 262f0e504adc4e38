// Undoes what exporters do to weights: they rename them, merge equal ones and copy tied ones.
//
// The model is edited before it is imported, and computes the same in evaluation mode afterwards. Its float
// initializers are then the tensors of the PyTorch module, under their names. The name of one that is transposed ends
// in kTransposedSuffix, and that of one that was computed in another way in kFoldedSuffix.
#pragma once

#include "restore/editor.hpp"

namespace spool::detail::onnx {

void restore_weights(ModelProto& model, ExternalFiles& files);

/// For PyTorch's TorchScript exporter, from its Identity nodes and the module paths in the nodes' names.
void restore_torchscript_weights(ModelEditor& editor);
/// For its dynamo exporter, from the program's signature and the call that each node records.
void restore_dynamo_weights(ModelEditor& editor);

}  // namespace spool::detail::onnx
