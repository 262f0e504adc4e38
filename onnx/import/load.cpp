// From a model's bytes to a Graph.
#include "catalogue.hpp"
#include "core/trace.hpp"
#include "files/files.hpp"
#include "import/scope.hpp"
#include "json/document.hpp"
#include "proto/tensors.hpp"

namespace spool {
namespace detail::onnx {
namespace {

Vars declare_inputs(const GraphProto& graph, Import& import) {
  Vars inputs;
  for (const ValueProto* input : free_inputs(graph)) {
    try {
      if (input->name.empty()) fail("it has no name");
      inputs.push_back(import.tracer().add_input(port_for(*input, import)));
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

Graph import_model(std::string_view bytes, std::optional<std::filesystem::path> folder, const OnnxOptions& options) {
  catalogue();  // Rules look up operators of every layer.
  const ModelProto model = decode_model(bytes);
  const Eagerly apart_from_the_caller;
  Import import(model, std::move(folder), options);
  Vars outputs;
  try {
    outputs = Scope(import, model.opsets).apply_graph(model.graph, declare_inputs(model.graph, import));
  } catch (const TooLarge& stop) {
    fail("cannot import the model: {}", stop.reason);
  }
  std::vector<std::string> names;
  for (const ValueProto& declared : model.graph.outputs) {
    try {
      if (std::count(names.begin(), names.end(), declared.name) > 0) fail("it is listed twice");
      check_output(declared, outputs[names.size()], import);
    } catch (const Error& error) {
      import.refuse("output", text("\"{}\"", declared.name), error.what());
    }
    names.emplace_back(declared.name);
  }
  import.check();
  return finish_graph(import.tracer(), outputs, names);
}

}  // namespace
}  // namespace detail::onnx

Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  const std::string bytes = detail::read_file(path);
  const std::filesystem::path folder = detail::resolved(std::filesystem::absolute(path).parent_path());
  return detail::within(path.native(), [&] { return detail::onnx::import_model(bytes, folder, options); });
}

Graph from_onnx(std::string_view bytes, const OnnxOptions& options) {
  return detail::onnx::import_model(bytes, std::nullopt, options);
}

}  // namespace spool
