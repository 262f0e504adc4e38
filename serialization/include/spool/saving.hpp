// Saving files of your own as spool saves its files, and checking a path before a long job. docs/faults.md says what a
// save guarantees.
#pragma once

#include <spool/detail/compiler.h>

#include <filesystem>
#include <string_view>

SPOOL_API_BEGIN
namespace spool {

/// The path that UTF-8 text names. On Windows, making a path from a std::string would read it in a legacy code page.
/// There this throws if the text is not UTF-8. Other systems take any bytes.
std::filesystem::path utf8_path(std::string_view name);

/// Replaces a file atomically: after a failure or a crash it holds either its old contents or `contents`.
void save_bytes(std::string_view contents, const std::filesystem::path& path);

/// The absolute path of the file that a save to `path` replaces, with symbolic links followed. It need not exist.
std::filesystem::path save_target(const std::filesystem::path& path);

/// Throws what a save to `path` would throw, except for a full disk. It changes nothing.
void check_can_save(const std::filesystem::path& path);

/// Throws if the file exists and is read-only. This is the check for a file that is written in place, such as a log.
void check_writable(const std::filesystem::path& path);

}  // namespace spool
SPOOL_API_END
