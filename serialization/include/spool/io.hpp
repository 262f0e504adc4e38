// Graphs and tensors in files. docs/file-format.md describes the format.
#pragma once

#include <filesystem>
#include <functional>
#include <spool/graph.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

/// Options of save().
struct SaveOptions {
  /// Keeps every tensor in the JSON. Otherwise those of over 1,024 elements go to a safetensors file beside it.
  bool single_file = false;
};

/// Writes a graph and its parameters' current values. The save is atomic: if it fails or the machine stops,
/// `path` holds either the old graph or the new one.
void save(const Graph& graph, const std::filesystem::path& path, SaveOptions options = {});

/// Reads and checks a graph file, which may be a pipe, within file_limits(). The graph has parameters of its own.
Graph load(const std::filesystem::path& path);

/// The text of a graph file with every tensor inline.
std::string to_json(const Graph& graph);

/// Reads and checks the text of a graph file that has no side file. read_stream() gives that of a stream.
Graph from_json(std::string_view json);

/// Reads and checks a graph file and its side file from memory. The graph does not refer to them afterwards.
Graph from_json(std::string_view json, std::string_view side_file);

/// The files of a graph. One with no large tensors has no side file, and those two strings are empty.
struct SavedGraph {
  /// The text of the graph file.
  std::string json;
  /// The bytes of its side file.
  std::string side_file;
  /// The name under which the graph file expects those.
  std::string side_file_name;
};

/// What save() would write for a file of that name.
SavedGraph save_to_memory(const Graph& graph, std::string_view name = "graph.json");

/// Reads a NumPy array. By default narrow and unsigned integers widen to int32 or int64, and float16 to float32.
Tensor load_npy(const std::filesystem::path& path, NarrowTypes narrow = NarrowTypes::widen);

/// The files that hold a graph's input values. docs/command-line.md describes their forms.
struct InputFiles {
  /// JSON objects from input names to values.
  std::vector<std::filesystem::path> json = {};
  /// An input's name and its .npy file.
  std::vector<std::pair<std::string, std::filesystem::path>> arrays = {};

  /// Whether no file is given.
  bool empty() const { return json.empty() && arrays.empty(); }
};

/// A value for each of the graph's inputs, in order. Throws if one is missing, is given twice or does not fit.
std::vector<Tensor> load_inputs(const Graph& graph, const InputFiles& files);

/// Tensors with their names, in the order in which to write them.
using NamedResults = std::vector<std::pair<std::string, Tensor>>;

/// Writes a JSON object from names to tensors, which load_inputs() reads back exactly. `write` gets the text in pieces
/// of bounded size.
void write_results(const NamedResults& results, const std::function<void(std::string_view)>& write);

/// The graph in Graphviz's language.
std::string to_dot(const Graph& graph);

/// A listing for people: inputs, parameters with their counts, nodes with their shapes, and outputs.
std::string summary(const Graph& graph);

/// The schemas of the named operators, or of all if none is named, as a JSON list.
std::string operators_json(const std::vector<std::string>& names = {});

/// The same schemas as a Markdown page, which is docs/operators.md.
std::string operators_markdown();

}  // namespace spool
SPOOL_API_END
