// Checks the files that a long job will write before it starts. A mistake would otherwise show only at the end, or
// overwrite the job's own data.
#pragma once

#include <filesystem>

#include "command_line.hpp"

namespace spool::cli {

/// A file, and the option that names it. The path is empty if that is not given.
struct NamedFile {
  std::string_view option;
  std::filesystem::path path;
};

NamedFile file_of(const CommandLine& line, const Option& option);

/// The graph that a job reads, and the one that -o names. Only -o may overwrite the input graph.
struct GraphPaths {
  std::filesystem::path read;
  std::filesystem::path written;
};

/// Throws if a file to be written is a folder, is read-only, cannot be created, or is also named by another option.
void check_destinations(const GraphPaths& graph, const std::vector<NamedFile>& read, std::vector<NamedFile> written);

}  // namespace spool::cli
