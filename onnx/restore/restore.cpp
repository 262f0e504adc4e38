#include "restore/restore.hpp"

#include "restore/dynamo_records.hpp"
#include "runtime/text.hpp"

namespace spool::detail::onnx {
namespace {

// Statistics that are equal in the file part once they are trained. Only where the names are the user's does sharing
// all four tensors mean that one layer is called twice.
void separate_statistics(ModelEditor& editor, bool trusts_names) {
  std::map<std::pair<Names, const NodeProto*>, std::vector<NodeProto*>> layers;
  for (NodeProto& node : editor.graph().nodes) {
    if (node.op != "BatchNormalization" || node.inputs.size() != 5) continue;
    layers[{Names(node.inputs.begin() + 1, node.inputs.end()), trusts_names ? nullptr : &node}].push_back(&node);
  }
  for (const auto& [key, calls] : layers) {
    for (const std::size_t i : {3, 4}) {
      const std::string_view shared = key.first[i - 1];
      if (!editor.find(shared) || editor.reads(shared) == calls.size()) continue;
      const std::string_view own = editor.add_copy(shared, text("{}.{}", shared, i == 3 ? "mean" : "variance"));
      for (NodeProto* call : calls) editor.rewire(*call, i, own);
    }
  }
}

}  // namespace

void restore_weights(ModelProto& model, ExternalFiles& files) {
  ModelEditor editor(model, files);
  const bool is_from_dynamo = model.graph.metadata.contains(kSignatureKey);
  if (is_from_dynamo) {
    restore_dynamo_weights(editor);
  } else if (model.producer == "pytorch") {
    restore_torchscript_weights(editor);
  }
  separate_statistics(editor, is_from_dynamo || model.producer == "pytorch" || model.producer == "spool");
  editor.finish();
}

}  // namespace spool::detail::onnx
