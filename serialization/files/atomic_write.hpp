// Files that are replaced atomically. docs/faults.md says what that promises.
#pragma once

#include <memory>

#include "files/contents.hpp"
#include "files/file_bytes.hpp"
#include "files/files.hpp"
#include "runtime/text.hpp"

namespace spool::detail {

/// Throws if the file exists and this process may not write it. A save renames a new file over the old one, for which
/// the system makes no such check. A file that nobody may write is refused even to root.
void refuse_read_only(const std::filesystem::path& path);

/// Writes a file in `folder` that has no name, and so is gone with the last handle to it or with the process.
FileBytes write_unnamed_file(const std::filesystem::path& folder, const Contents& contents);

/// New contents for a file, on the disk under a temporary name until commit(). Files that belong together are all
/// staged before any is committed, so that a full disk changes none of them.
class StagedFile {
 public:
  /// `target` is resolved(). It keeps its permissions, and is refused if it is read-only.
  StagedFile(const std::filesystem::path& target, const Contents& contents)
      : StagedFile(target, contents, target, target.filename().string()) {}
  /// For a side file, whose name differs from save to save. It takes the permissions of `main_file`. Its temporary name
  /// is derived from `series`, which stays the same, so that the next save can remove what a killed one left.
  StagedFile(const std::filesystem::path& target, const Contents& contents, const std::filesystem::path& main_file,
             std::string_view series);
  ~StagedFile();

  /// Replaces the target. It allocates only to report a failure.
  void commit();

 private:
  class Staging;

  std::unique_ptr<Staging> staging_;
};

/// Gives a file new contents. Whatever happens, it then has either those or its old ones.
inline void write_file(const std::filesystem::path& path, const Contents& contents) {
  StagedFile(resolved(path), contents).commit();
}

/// Every save of a file tries the same temporary names, so it finds what a killed save left without listing the folder.
inline std::string temporary_name(std::string_view series, int number) {
  return text(".spool-{}-{}.tmp", std::hash<std::string_view>()(series), number);
}
inline constexpr int kMaxSavesAtOnce = 10'000;

/// While this lives, no other thread or process has one for the same folder. So one save never removes a file that
/// another has just come to rely on.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

 private:
  OpenFile locked_;
};

}  // namespace spool::detail
