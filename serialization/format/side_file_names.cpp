#include "format/side_file_names.hpp"

#include <spool/saving.hpp>

#include "files/files.hpp"
#include "format/format.hpp"
#include "json/writing.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kSideExtension = ".safetensors";
constexpr std::size_t kHeadBytes = 512;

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
    const std::string head = head_of(folder / utf8_path(name), kHeadBytes);
    const std::string graph = head.find(kFormatName) == std::string::npos ? "" : read_file(folder / utf8_path(name));
    std::erase_if(unused, [&](const std::string& side) {
      return head.find(side) != std::string::npos || graph.find(json_of(side)) != std::string::npos;
    });
  }
  for (const std::string& name : unused) remove_file(folder / utf8_path(name));
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see the declaration
}

}  // namespace spool::detail
