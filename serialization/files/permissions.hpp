// File permissions. A save renames a new file over the old one, so the system neither checks the old file's permissions
// nor keeps them. These functions do both.
#pragma once

#include <filesystem>

namespace spool::detail {

/// Throws if the file exists and this process may not write it. One that nobody may write is refused even to root.
void refuse_read_only(const std::filesystem::path& path);

/// Gives an open file the group, the permissions and the access control list of `original`, if that exists, and its
/// owner too where the process may. Throws if the group has rights of its own and cannot be kept.
void copy_permissions(const std::filesystem::path& original, int file);

}  // namespace spool::detail
