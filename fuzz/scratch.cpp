#include "scratch.hpp"

#include <fstream>
#include <sstream>

#include "support/temporary_folder.hpp"

namespace spool::fuzz {

std::filesystem::path scratch_path(std::string_view name) {
  static const testing::TemporaryFolder folder;
  return folder.path() / name;
}

std::filesystem::path scratch_file(std::string_view name, std::string_view bytes) {
  std::filesystem::path path = scratch_path(name);
  std::filesystem::remove(path);  // Some file systems flush a file that is overwritten, which is slow.
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    throw std::runtime_error("cannot write " + path.string());
  return path;
}

std::string contents_of(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

std::string project_file(std::string_view path) { return contents_of(std::filesystem::path(SPOOL_PROJECT) / path); }

}  // namespace spool::fuzz
