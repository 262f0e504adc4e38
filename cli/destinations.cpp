#include "destinations.hpp"

#include <fmt/format.h>

#include <spool/error.hpp>
#include <spool/saving.hpp>

namespace spool::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGraphUse = "the graph";
constexpr std::string_view kOutputUse = "-o";
// A log grows in place. Every other file is replaced.
constexpr std::string_view kLogUse = "--log";

// A pipe or a device has no contents to lose, and may have no canonical name.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

}  // namespace

NamedFile file_of(const CommandLine& line, const Option& option) { return {option.name, line.path(option)}; }

void check_destinations(const GraphPaths& graph, const std::vector<NamedFile>& read, std::vector<NamedFile> written) {
  std::vector<NamedFile> uses;
  // Registers a file, and returns the option that named it before, if any.
  const auto use = [&](const NamedFile& file) {
    if (file.path.empty() || is_stream(file.path)) return std::string_view();
    const fs::path path = save_target(file.path);
    std::error_code ignored;
    for (const NamedFile& earlier : uses) {
      // Writing in place would reach a file's hard links too.
      if (earlier.path == path || (file.option == kLogUse && fs::equivalent(earlier.path, path, ignored)))
        return earlier.option;
    }
    uses.push_back({file.option, path});
    return std::string_view();
  };
  use({kGraphUse, graph.read});
  for (const NamedFile& file : read) use(file);

  written.insert(written.begin(), {kOutputUse, graph.written});
  for (const NamedFile& file : written) {
    if (file.path.empty()) continue;
    const std::string_view other = use(file);
    if (!other.empty() && !(file.option == kOutputUse && other == kGraphUse)) {
      throw UsageError(fmt::format("{} and {} are both {}", other, file.option, file.path.string()));
    }
    if (fs::is_directory(file.path)) throw Error(fmt::format("cannot write {}: it is a folder", file.path.string()));
    if (!is_stream(file.path) && !fs::is_directory(save_target(file.path).parent_path())) {
      throw Error(fmt::format("cannot write {}: its folder does not exist", file.path.string()));
    }
    file.option == kLogUse ? check_writable(file.path) : check_can_save(file.path);
  }
}

}  // namespace spool::cli
