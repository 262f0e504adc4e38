// The files that a long job will write. A mistake in them would otherwise show only once it is over, or cost its data.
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

/// The graph that a job reads, and its -o, which alone may replace that.
struct GraphPaths {
  std::filesystem::path read;
  std::filesystem::path written;
};

/// Throws if a file to be written is a folder or read-only, has no folder that takes it, or has another use too.
void check_destinations(const GraphPaths& graph, const std::vector<NamedFile>& read, std::vector<NamedFile> written);

}  // namespace spool::cli
