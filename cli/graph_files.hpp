// Graphs in the formats that the program reads and writes. A file's extension says which it has.
#pragma once

#include <filesystem>
#include <spool/io.hpp>

#include "command.hpp"

namespace spool::cli {

/// Whether the name ends in .onnx, in any letter case.
bool names_onnx(const std::filesystem::path& path);

/// Reads an ONNX model, whatever its name, and reports the notices.
Graph read_onnx(const std::filesystem::path& path, NarrowTypes halves = NarrowTypes::widen);

Graph read_graph(const std::filesystem::path& path, NarrowTypes halves = NarrowTypes::widen);

/// For a command that only runs a graph, which on the CPU need not widen its weights.
inline Graph read_graph_to_run(const std::filesystem::path& path, Device device) {
  return read_graph(path, device.is_cpu() ? NarrowTypes::keep : NarrowTypes::widen);
}

inline constexpr Option kTrainingMode{"--training", "", "Put dropout and batch norm in training mode"};

/// A graph is used in evaluation mode, unless the command line has kTrainingMode.
Graph in_chosen_mode(const Graph& graph, const CommandLine& line);

/// `options` are for JSON.
void write_graph(const Graph& graph, const std::filesystem::path& path, SaveOptions options = {});

/// Throws if the format of `path` cannot hold the graph. Long jobs call this before they start.
void check_format(const Graph& graph, const std::filesystem::path& path);

}  // namespace spool::cli
