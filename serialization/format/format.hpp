// A graph to and from the JSON that docs/file-format.md describes.
#pragma once

#include "graph/graph_data.hpp"
#include "json/document.hpp"
#include "tensors/safetensors.hpp"

namespace spool::detail {

inline constexpr std::string_view kFormatName = "spool-graph";
inline constexpr std::int64_t kFormatVersion = 1;
inline constexpr std::int64_t kMaxInlineElements = 1024;

/// Takes a graph's large tensors, and gives the name of the side file that is to hold them.
using NameSideFile = std::function<std::string(const NamedTensors&)>;

/// Without `name_side_file`, every tensor is inline.
std::string write_graph(const GraphData& graph, const NameSideFile& name_side_file = {});

/// Gives the tensors in the side file of this name.
using OpenSideFile = std::function<NamedTensors(const std::string&)>;

Graph read_graph(std::string_view source, const OpenSideFile& open_side_file);

/// load(), with `read` for each tensor of the side file. It may give a broadcast scalar for one that it reads later.
Graph load_graph(const std::filesystem::path& path, const ReadTensor& read);

}  // namespace spool::detail
