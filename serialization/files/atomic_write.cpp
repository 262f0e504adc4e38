// POSIX makes rename() atomic, but does not order writes to the disk. So the contents are synced before the rename, or
// a power cut could leave the new name on an empty file. The folder is synced after it, before anything relies on the
// new name.
#include "files/atomic_write.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "files/permissions.hpp"
#include "runtime/text.hpp"

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kReadWrite = 0666;

int open_folder(const fs::path& folder) {
  const int number = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) fail_errno("write into", folder);
  return number;
}

// Writing past this limit would raise SIGXFSZ, which ends a host that does not handle it.
bool is_within_size_limit(std::size_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || bytes <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

bool write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

void write_contents(int file, const Contents& contents, const fs::path& path) {
  if (!is_within_size_limit(contents.size())) fail_errno("write", path);
  contents.write([&](std::string_view bytes) {
    if (!write_all(file, bytes)) fail_errno("write", path);
  });
}

bool flush_to_disk(int file) {
  while (::fsync(file) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

void write_file(const fs::path& path, const Contents& contents) { StagedFile(resolved(path), contents).commit(); }

FileBytes write_unnamed_file(const fs::path& folder, const Contents& contents) {
  std::string name = folder / ".spool-XXXXXX";
  const auto file = std::make_shared<std::optional<Descriptor>>();
  const int number = file->emplace(::mkostemp(name.data(), O_CLOEXEC)).get();
  if (number < 0 || ::unlink(name.c_str()) != 0) fail_errno("write into", folder);
  write_contents(number, contents, name);
  return {file, number, contents.size()};
}

StagedFile::Temporary::Temporary(const Descriptor& parent, std::string own_name, int flags)
    : folder(parent.get()),
      name(std::move(own_name)),
      file(::openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, kReadWrite)) {
  if (file.get() < 0) return;
  // A process owns a temporary file if it holds its lock or, on a file system without locks, if it created the file.
  const bool locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
  owned = (locked || (errno != EWOULDBLOCK && (flags & O_CREAT) != 0)) && is_still_linked();
}

StagedFile::Temporary::~Temporary() {
  if (owned) ::unlinkat(folder, name.c_str(), 0);
}

// Another save may have renamed or removed the file before this one had the lock.
bool StagedFile::Temporary::is_still_linked() const {
  struct stat opened {};
  struct stat named {};
  return ::fstat(file.get(), &opened) == 0 && ::fstatat(folder, name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         opened.st_ino == named.st_ino;
}

StagedFile::StagedFile(const fs::path& target, const Contents& contents)
    : StagedFile(target, contents, target, target.filename().native()) {}

StagedFile::StagedFile(fs::path target, const Contents& contents, const fs::path& main_file, std::string_view series)
    : target_(std::move(target)), name_(target_.filename()), folder_(open_folder(target_.parent_path())) {
  for (const fs::path* path : {&main_file, &std::as_const(target_)}) {
    struct stat old {};
    if (::stat(path->c_str(), &old) == 0 && !S_ISREG(old.st_mode))
      fail("cannot write {}: it is not a regular file", path->native());
  }
  refuse_read_only(main_file);
  create_temporary(series);
  const int file = temporary_->file.get();
  copy_permissions(main_file, file);  // First, so that private contents are never open to others.
  write_contents(file, contents, target_);
  if (!flush_to_disk(file)) fail_errno("write", target_);
}

// Every save of a file tries the same temporary names, so it finds what a killed save left without listing the folder.
void StagedFile::create_temporary(std::string_view series) {
  constexpr int kMaxAtOnce = 10'000;
  for (int number = 0; number < kMaxAtOnce; ++number) {
    const std::string name = text(".spool-{}-{}.tmp", std::hash<std::string_view>()(series), number);
    temporary_.emplace(folder_, name, O_WRONLY);  // Removes a file of this name, if a killed save left one.
    temporary_.emplace(folder_, name, O_WRONLY | O_CREAT | O_EXCL);
    if (temporary_->owned) return;
    if (temporary_->file.get() < 0 && errno != EEXIST) break;
  }
  fail_errno("write", target_);
}

void StagedFile::commit() {
  if (!temporary_->is_still_linked()) fail("cannot write {}: its temporary file was removed", target_.native());
  if (::renameat(folder_.get(), temporary_->name.c_str(), folder_.get(), name_.c_str()) != 0)
    fail_errno("write", target_);
  temporary_->owned = false;
  temporary_.reset();
  // Some file systems cannot sync a folder, and report that with various errors. Only these three mean that data was
  // lost.
  if (!flush_to_disk(folder_.get()) && (errno == EIO || errno == ENOSPC || errno == EDQUOT))
    fail_errno("sync the folder of", target_);
}

FolderLock::FolderLock(const fs::path& folder) : folder_(open_folder(folder)) {
  // Some network file systems have no locks. Each save is still atomic there.
  while (::flock(folder_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
}

}  // namespace spool::detail
