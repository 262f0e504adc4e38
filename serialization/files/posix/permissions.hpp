// A save renames a new file over the old one, so the system does not keep the old file's permissions.
#pragma once

#include <filesystem>

namespace spool::detail {

/// Gives an open file the group, the permissions and the access control list of `original`, if that exists, and its
/// owner too where the process may. Throws if the group has rights of its own and cannot be kept.
void copy_permissions(const std::filesystem::path& original, int file);

}  // namespace spool::detail
