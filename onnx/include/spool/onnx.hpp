// ONNX models in and out. docs/onnx.md says what is supported.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <spool/graph.hpp>
#include <string>
#include <string_view>

SPOOL_API_BEGIN
namespace spool {

/// Options of an import.
struct OnnxOptions {
  /// Told of whatever the import changes, such as half-precision weights that it widens.
  std::function<void(const std::string& notice)> on_notice = {};
  /// The contents of external data files, by the location that the model gives. These are not looked for on disk.
  std::map<std::string, std::string_view> external_data = {};
  /// Whether float16 and bfloat16 matrices and filters become float32, which can train. If they are kept, they take
  /// half the memory and do not train. Everything else of those types becomes float32 in either case.
  NarrowTypes half_weights = NarrowTypes::widen;
};

/// Imports a model, with any external data that lies in its folder. Float weights become parameters under their ONNX
/// names. Throws an Error that lists every node that is not supported.
Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

/// The same from the bytes of a model. Any external data must be in the options.
Graph from_onnx(std::string_view bytes, const OnnxOptions& options = {});

/// Options of save_onnx().
struct OnnxSaveOptions {
  /// Keeps the weights in a side file, as a model of over 2 GiB does anyway.
  bool external_data = false;
};

/// Exports a graph as a model of opset 21, with its parameters as initializers. Whatever happens, the file then has
/// either the new model or its old contents. Throws an Error that lists every node that has no ONNX form.
void save_onnx(const Graph& graph, const std::filesystem::path& path, OnnxSaveOptions options = {});

/// The bytes of that model, which must fit in 2 GiB.
std::string to_onnx(const Graph& graph);

/// Throws the Error with which save_onnx() would refuse the graph. It copies no weights.
void check_onnx_export(const Graph& graph);

/// A Markdown page of the operators that can be imported and exported, which is docs/onnx-operators.md.
std::string onnx_operators_markdown();

}  // namespace spool
SPOOL_API_END
