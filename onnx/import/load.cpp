// From a model's bytes to a Graph.
#include "catalogue.hpp"
#include "graph/trace.hpp"
#include "import/scope.hpp"
#include "json/writing.hpp"
#include "modes/modes.hpp"
#include "passes/narrow_weights.hpp"
#include "passes/patterns.hpp"
#include "proto/fingerprint.hpp"
#include "proto/tensors.hpp"
#include "restore/restore.hpp"
#include "text/error_context.hpp"

namespace spool {
namespace detail::onnx {
namespace {

Vars declare_inputs(const GraphProto& graph, Import& import) {
  Vars inputs;
  for (const ValueProto* input : free_inputs(graph)) {
    try {
      if (input->name.empty()) fail("it has no name");
      inputs.push_back(import.tracer().add_input(port_for(*input, import)));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      import.refuse("input", text("\"{}\"", input->name), error.what());
      inputs.emplace_back();
    }
  }
  return inputs;
}

void check_output(const ValueProto& declared, const Var& value, const Import& import) {
  if (declared.kind.empty()) return;
  if (declared.kind != "a tensor") fail("it is {}, and only tensors are supported", declared.kind);
  if (declared.type == DataType::undefined) return;
  if (const DType dtype = import.dtype(declared.type); value.defined() && value.dtype() != dtype)
    fail("it is declared as {}, but comes out as {}", dtype, value.dtype());
}

std::string metadata_json(const Entries& entries, Import& import) {
  std::vector<std::string> members;
  for (const auto& [key, value] : entries) {
    if (key == kProvenanceKey) continue;
    if (is_utf8(key) && is_utf8(value)) {
      members.push_back(text("{}: {}", json_of(key), json_of(value)));
    } else {
      import.notice("metadata that is not UTF-8 is left out");
    }
  }
  return members.empty() ? "" : '{' + join(members) + '}';
}

// Errors then place a node as they do in a loaded graph: by its number, and by the model's name for its output.
Graph with_named_origins(GraphData graph) {
  std::int64_t number = 0;
  for (Node& node : graph.nodes)
    node.origin = std::make_shared<const Origin>(Origin{node.op, number++, graph.values[node.first_output].name});
  return GraphAccess::make(std::make_shared<const GraphData>(std::move(graph)));
}

Graph import_model(const FileBytes& bytes, std::optional<std::filesystem::path> file, const OnnxOptions& options) {
  catalogue();  // Rules look up operators of every layer.
  ModelProto model = decode_model(bytes);
  if (model.graph.outputs.empty()) fail("the model has no outputs");
  const EagerScope eager;
  ExternalFiles files(file, options.external_data);
  restore_weights(model, files);
  Import import(model, std::move(file), options);
  Vars outputs;
  try {
    outputs = Scope(import, model.opsets).apply_graph(model.graph, declare_inputs(model.graph, import));
  } catch (const TooLarge& stop) {
    fail("cannot import the model: {}", stop.reason);
  }
  std::vector<std::string> names;
  for (const ValueProto& declared : model.graph.outputs) {
    try {
      check_output(declared, outputs[names.size()], import);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      import.refuse("output", text("\"{}\"", declared.name), error.what());
    }
    names.emplace_back(declared.name);
  }
  import.check();
  import.tracer().graph().metadata = metadata_json(model.metadata, import);
  GraphData graph = data_of(finish_graph(import.tracer(), outputs, names));
  if (std::optional<GraphData> marked = with_masks_as_dropout(graph)) graph = std::move(*marked);
  if (std::optional<GraphData> fused = with_narrow_weights_fused(graph)) graph = std::move(*fused);
  match_normalizations(graph);  // Older opsets have no layer norm, so exporters write it out.
  return with_named_origins(std::move(graph));
}

}  // namespace
}  // namespace detail::onnx

Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  const auto bytes = detail::FileBytes::open(path);
  // A pipe has no folder in which to look for external data.
  std::error_code ignored;
  const auto file =
      std::filesystem::is_regular_file(path, ignored) ? std::optional(std::filesystem::absolute(path)) : std::nullopt;
  return detail::within(path.string(), [&] { return detail::onnx::import_model(bytes, file, options); });
}

Graph from_onnx(std::string_view bytes, const OnnxOptions& options) {
  return detail::onnx::import_model(detail::FileBytes(bytes), std::nullopt, options);
}

}  // namespace spool
