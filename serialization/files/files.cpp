#include "files/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "runtime/text.hpp"

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_errno(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.native(), reason);
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string read_file(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) fail_errno("read", path);
  constexpr std::size_t kSlack = 4096;
  std::string contents(static_cast<std::size_t>(status.st_size) + kSlack, '\0');
  for (std::size_t size = 0;;) {
    if (size == contents.size()) contents.resize(2 * size);
    const ssize_t count = ::read(file.get(), contents.data() + size, contents.size() - size);
    if (count < 0 && errno != EINTR) fail_errno("read", path);
    size += std::max<ssize_t>(count, 0);
    if (count != 0) continue;
    contents.resize(size);
    return contents;
  }
}

void write_file(const fs::path& path, std::string_view contents) {
  const fs::path target = resolved(path);
  FolderWriter(target.parent_path()).replace(target.filename(), contents);
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::absolute(path, error);
  if (!error) result = fs::weakly_canonical(result, error);
  if (error) fail("cannot find \"{}\": {}", path.native(), error.message());
  return result;
}

FolderWriter::FolderWriter(fs::path folder)
    : folder_(std::move(folder)), descriptor_(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_.get() < 0) fail_errno("write into", folder_);
  // Some network file systems have no locks. Each save is still atomic there.
  while (::flock(descriptor_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
}

void FolderWriter::replace(const std::string& name, std::string_view contents) const {
  const fs::path target = folder_ / name;
  struct stat old {};
  const bool exists = ::stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail("cannot write {}: it is not a regular file", target.native());

  const fs::path temporary = folder_ / text(".spool-{}-{}.tmp", ::getpid(), std::random_device()());
  constexpr mode_t kReadWrite = 0666;
  const Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kReadWrite));
  if (file.get() < 0) fail_errno("write", target);
  if (exists) ::fchmod(file.get(), old.st_mode & kReadWrite);
  if (!write_all(file.get(), contents) || ::fsync(file.get()) != 0 ||
      ::rename(temporary.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    ::unlink(temporary.c_str());
    errno = cause;
    fail_errno("write", target);
  }
  // This makes the new name last through a power cut, on the file systems that can promise it.
  ::fsync(descriptor_.get());
}

}  // namespace spool::detail
