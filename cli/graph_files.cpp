#include "graph_files.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <spool/modes.hpp>
#include <spool/onnx.hpp>

namespace spool::cli {
namespace {

// save() writes JSON under any name, and no ONNX model starts with a brace.
bool holds_json(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && std::ifstream(path).peek() == '{';
}

}  // namespace

bool names_onnx(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name.ends_with(".onnx");
}

Graph read_onnx(const std::filesystem::path& path, NarrowTypes halves) {
  return load_onnx(
      input_path(path),
      {.on_notice = [&](const std::string& notice) { report(path.string() + ": " + notice); }, .half_weights = halves});
}

Graph read_graph(const std::filesystem::path& path, NarrowTypes halves) {
  return names_onnx(path) && !holds_json(path) ? read_onnx(path, halves) : load(input_path(path));
}

Graph in_chosen_mode(const Graph& graph, const CommandLine& line) {
  if (line.has(kTrainingMode)) return training_graph(graph);
  return has_modes(graph) ? evaluation_graph(graph) : graph;
}

void write_graph(const Graph& graph, const std::filesystem::path& path, SaveOptions options) {
  names_onnx(path) ? save_onnx(graph, path) : save(graph, path, options);
}

void check_format(const Graph& graph, const std::filesystem::path& path) {
  if (names_onnx(path)) check_onnx_export(graph);
}

}  // namespace spool::cli
