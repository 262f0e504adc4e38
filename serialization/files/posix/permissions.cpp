#include "files/posix/permissions.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "files/atomic_write.hpp"

#ifdef __linux__
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <sys/acl.h>
#endif

namespace spool::detail {
namespace {

// If a file has an ACL, the mode's group bits are the ACL's mask. Copying the mode without the ACL would grant those
// rights to the whole group.
void copy_access_list([[maybe_unused]] const std::filesystem::path& original, [[maybe_unused]] int file) {
#ifdef __linux__
  constexpr const char* kName = "system.posix_acl_access";
  const ssize_t size = ::getxattr(original.c_str(), kName, nullptr, 0);
  if (size <= 0) {
    ::fremovexattr(file, kName);  // The new file may have inherited one from its folder.
    return;
  }
  std::string list(size, '\0');
  if (::getxattr(original.c_str(), kName, list.data(), size) != size ||
      ::fsetxattr(file, kName, list.data(), size, 0) != 0)
    fail_system_call("keep the access control list of", original);
#elif defined(__APPLE__)
  const acl_t list = ::acl_get_file(original.c_str(), ACL_TYPE_EXTENDED);
  if (!list) return;
  const bool is_kept = ::acl_set_fd_np(file, list, ACL_TYPE_EXTENDED) == 0;
  ::acl_free(list);
  if (!is_kept) fail_system_call("keep the access control list of", original);
#endif
}

}  // namespace

void refuse_read_only(const std::filesystem::path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return;
  const bool denied = ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES;
  if (denied || (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
    fail("cannot write {}: it is read-only. Make it writable, or choose another name", path.string());
}

void copy_permissions(const std::filesystem::path& original, int file) {
  constexpr mode_t kReadAndWrite = 0666;
  struct stat old {};
  struct stat made {};
  if (::stat(original.c_str(), &old) != 0 || ::fstat(file, &made) != 0) return;
  const mode_t mode = old.st_mode & kReadAndWrite;
  const bool group_matters = (mode & S_IRWXG) >> 3 != (mode & S_IRWXO);
  if (made.st_gid != old.st_gid && ::fchown(file, made.st_uid, old.st_gid) != 0 && group_matters) {
    fail(
        "cannot write {}: a save could not keep its group, {}. Join that group, give the file another, or remove it "
        "first",
        original.string(), old.st_gid);
  }
  copy_access_list(original, file);
  ::fchmod(file, mode);  // A file system that refuses this has the same permissions for every file.
  // Only root may give a file away. Anyone else becomes the owner of what they save.
  if (made.st_uid != old.st_uid) std::ignore = ::fchown(file, old.st_uid, -1);
}

}  // namespace spool::detail
