#include "files/system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "files/posix/descriptor.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

namespace fs = std::filesystem;

void fail_system_call(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), reason);
}

OpenFile::~OpenFile() {
  if (is_open()) ::close(descriptor_of(*this));
}

OpenFile OpenFile::to_read(const fs::path& path) {
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) fail_system_call("read", path);
  return OpenFile(number);
}

std::optional<std::uint64_t> OpenFile::size() const {
  struct stat status {};
  if (::fstat(descriptor_of(*this), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return status.st_size;
}

std::size_t OpenFile::read(std::span<char> into, std::optional<std::uint64_t> offset) const {
  constexpr std::size_t kMaxLength = std::size_t{1} << 30;  // Some systems refuse 2 GiB at once.
  const std::size_t length = std::min(into.size(), kMaxLength);
  for (const int file = descriptor_of(*this);;) {
    const ssize_t count =
        offset ? ::pread(file, into.data(), length, static_cast<off_t>(*offset)) : ::read(file, into.data(), length);
    if (count >= 0) return count;
    if (errno != EINTR) throw Error(std::generic_category().message(errno));
  }
}

fs::path resolved(const fs::path& path) {
  constexpr int kMaxLinks = 40;  // As Linux has it.
  std::error_code error, ignored;
  fs::path result = fs::absolute(path, error);
  for (int links = 0; !error; ++links) {
    result = fs::weakly_canonical(result, error);
    if (error) break;
    // weakly_canonical() does not follow a link whose target does not exist.
    if (!fs::is_symlink(result, ignored)) return result;
    result = result.parent_path() / fs::read_symlink(result, error);
    if (links == kMaxLinks) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  }
  fail("cannot find \"{}\": {}", path.string(), error.message());
}

std::vector<std::string> names_in(const fs::path& folder) {
  const auto close = [](DIR* entries) { ::closedir(entries); };
  const std::unique_ptr<DIR, decltype(close)> entries(::opendir(folder.c_str()), close);
  if (!entries) fail_system_call("list", folder);
  std::vector<std::string> names;
  while (const dirent* entry = ::readdir(entries.get())) names.emplace_back(entry->d_name);
  return names;
}

std::string head_of(const fs::path& path, std::size_t max_bytes) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const OpenFile file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file.is_open() && (errno == ENOENT || errno == EACCES)) return {};
  if (!file.is_open()) fail_system_call("read", path);
  std::string head(max_bytes, '\0');
  head.resize(file.read(head));
  return head;
}

void remove_file(const fs::path& path) { ::unlink(path.c_str()); }

}  // namespace spool::detail
