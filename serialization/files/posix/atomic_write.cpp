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

#include "files/posix/descriptor.hpp"
#include "files/posix/permissions.hpp"

namespace spool::detail {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kReadWrite = 0666;

int open_folder(const fs::path& folder) {
  const int number = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (number < 0) fail_system_call("write into", folder);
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
  if (!is_within_size_limit(contents.size())) fail_system_call("write", path);
  contents.write([&](std::string_view bytes) {
    if (!write_all(file, bytes)) fail_system_call("write", path);
  });
}

bool flush_to_disk(int file) {
#ifdef F_FULLFSYNC
  // On Apple's systems, fsync() leaves the data in the drive's cache. Some file systems have nothing stronger.
  if (::fcntl(file, F_FULLFSYNC) != -1) return true;
  if (errno == EIO || errno == ENOSPC) return false;
#endif
  while (::fsync(file) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

// An open, locked file that is removed unless it has been renamed. The lock ends with the process, which is how another
// save can tell that the file was abandoned.
struct TemporaryFile {
  TemporaryFile(const OpenFile& parent, std::string own_name, int flags)
      : folder(descriptor_of(parent)),
        name(std::move(own_name)),
        file(::openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, kReadWrite)) {
    if (!file.is_open()) return;
    // A process owns a temporary file if it holds its lock or, on a file system without locks, if it created the file.
    const bool locked = ::flock(descriptor_of(file), LOCK_EX | LOCK_NB) == 0;
    owned = (locked || (errno != EWOULDBLOCK && (flags & O_CREAT) != 0)) && is_still_linked();
  }
  ~TemporaryFile() {
    if (owned) ::unlinkat(folder, name.c_str(), 0);
  }

  // Another save may have renamed or removed the file before this one had the lock.
  bool is_still_linked() const {
    struct stat opened {};
    struct stat named {};
    return ::fstat(descriptor_of(file), &opened) == 0 &&
           ::fstatat(folder, name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 && opened.st_ino == named.st_ino;
  }

  int folder;
  std::string name;
  OpenFile file;
  bool owned = false;
};

FileBytes write_unnamed_file(const fs::path& folder, const Contents& contents) {
  std::string name = folder / ".spool-XXXXXX";
  const auto holder = std::make_shared<std::optional<OpenFile>>();
  const OpenFile& file = holder->emplace(::mkostemp(name.data(), O_CLOEXEC));
  if (!file.is_open() || ::unlink(name.c_str()) != 0) fail_system_call("write into", folder);
  write_contents(descriptor_of(file), contents, name);
  return {holder, file, contents.size()};
}

class StagedFile::Staging {
 public:
  Staging(const fs::path& target, const Contents& contents, const fs::path& main_file, std::string_view series)
      : target_(target), name_(target.filename()), folder_(open_folder(target.parent_path())) {
    for (const fs::path* path : {&main_file, &target}) {
      struct stat old {};
      if (::stat(path->c_str(), &old) == 0 && !S_ISREG(old.st_mode))
        fail("cannot write {}: it is not a regular file", path->string());
    }
    refuse_read_only(main_file);
    const int file = create_temporary(series);
    copy_permissions(main_file, file);  // First, so that private contents are never open to others.
    write_contents(file, contents, target);
    if (!flush_to_disk(file)) fail_system_call("write", target);
  }

  void commit() {
    const int folder = descriptor_of(folder_);
    if (!temporary_->is_still_linked()) fail("cannot write {}: its temporary file was removed", target_.string());
    if (::renameat(folder, temporary_->name.c_str(), folder, name_.c_str()) != 0) fail_system_call("write", target_);
    temporary_->owned = false;
    temporary_.reset();
    // Some file systems cannot sync a folder, and report that with various errors. Only these three mean that data was
    // lost.
    if (!flush_to_disk(folder) && (errno == EIO || errno == ENOSPC || errno == EDQUOT))
      fail_system_call("sync the folder of", target_);
  }

 private:
  int create_temporary(std::string_view series) {
    for (int number = 0; number < kMaxSavesAtOnce; ++number) {
      const std::string name = temporary_name(series, number);
      temporary_.emplace(folder_, name, O_WRONLY);  // Removes a file of this name, if a killed save left one.
      temporary_.emplace(folder_, name, O_WRONLY | O_CREAT | O_EXCL);
      if (temporary_->owned) return descriptor_of(temporary_->file);
      if (!temporary_->file.is_open() && errno != EEXIST) break;
    }
    fail_system_call("write", target_);
  }

  fs::path target_;
  std::string name_;
  OpenFile folder_;
  std::optional<TemporaryFile> temporary_;
};

StagedFile::StagedFile(const fs::path& target, const Contents& contents, const fs::path& main_file,
                       std::string_view series)
    : staging_(std::make_unique<Staging>(target, contents, main_file, series)) {}

StagedFile::~StagedFile() = default;

void StagedFile::commit() { staging_->commit(); }

FolderLock::FolderLock(const fs::path& folder) : locked_(open_folder(folder)) {
  // Some network file systems have no locks. Each save is still atomic there.
  while (::flock(descriptor_of(locked_), LOCK_EX) != 0 && errno == EINTR) continue;
}

}  // namespace spool::detail
