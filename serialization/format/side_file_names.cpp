#include "format/side_file_names.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "files/files.hpp"
#include "format/format.hpp"
#include "json/writing.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kSideExtension = ".safetensors";

// GCC 12's directory_iterator ends the program if it runs out of memory.
std::vector<std::string> names_in(const std::filesystem::path& folder) {
  const auto close = [](DIR* entries) { ::closedir(entries); };
  const std::unique_ptr<DIR, decltype(close)> entries(::opendir(folder.c_str()), close);
  if (!entries) fail_errno("list", folder);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(entries.get())) names.emplace_back(entry->d_name);
  return names;
}

// Empty unless it is a regular file that may be read.
std::string head_of(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (file.get() < 0 && (errno == ENOENT || errno == EACCES)) return {};
  std::array<char, 512> head{};
  const ssize_t count = file.get() < 0 ? -1 : ::read(file.get(), head.data(), head.size());
  if (count < 0) fail_errno("read", path);
  return {head.data(), static_cast<std::size_t>(count)};
}

}  // namespace

std::string side_file_name(std::string_view graph_name, std::string_view hash) {
  return text("{}.{}{}", graph_name, hash, kSideExtension);
}

std::string_view hash_in(std::string_view name) {
  if (!name.ends_with(kSideExtension)) return {};
  name.remove_suffix(kSideExtension.size());
  const std::size_t dot = name.find_last_not_of("0123456789abcdef");
  const bool hashed = dot != std::string_view::npos && name[dot] == '.' && name.size() - dot - 1 == kHashDigits;
  return hashed ? name.substr(dot + 1) : std::string_view();
}

void remove_unused_side_files(const std::filesystem::path& folder, std::string_view graph_name,
                              std::string_view kept) noexcept try {
  const std::vector<std::string> names = names_in(folder);
  std::vector<std::string> unused;
  for (const std::string& name : names) {
    if (name != kept && !hash_in(name).empty() && name == side_file_name(graph_name, hash_in(name)))
      unused.push_back(name);
  }
  for (const std::string& name : names) {
    if (unused.empty()) return;
    // A hidden name that starts like this is a temporary file.
    if (name == graph_name || name.starts_with(".spool-")) continue;
    // A copy may have any name, so this goes by its first bytes. There a graph file names its format, and an ONNX model
    // its side file.
    const std::string head = head_of(folder / name);
    const std::string graph = head.find(kFormatName) == std::string::npos ? "" : read_file(folder / name);
    std::erase_if(unused, [&](const std::string& side) {
      return head.find(side) != std::string::npos || graph.find(json_of(side)) != std::string::npos;
    });
  }
  for (const std::string& name : unused) ::unlink((folder / name).c_str());
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the declaration
}

}  // namespace spool::detail
